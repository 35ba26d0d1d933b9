// Lets the Python tests hold the matcher against SciPy's: reads "costs" and "counts", and writes "match".
#include <iostream>

#include "formats/safetensors.h"
#include "kernels/assignment.h"

int main() try {
  const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  const lockstep::TensorMap given = lockstep::decode_safetensors(bytes).tensors;
  std::cout << lockstep::encode_safetensors({{{"match", lockstep::assign(given.at("costs"), given.at("counts"))}}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
