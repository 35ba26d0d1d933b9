#include "formats/mapped_arrays.h"

#include <sys/mman.h>

#include <cstring>

#include "core/error.h"
#include "core/text.h"
#include "formats/safetensors.h"

namespace lockstep {

std::map<std::string, Array> map_arrays(const File& file) {
  const OpenFile opened(file.holder, OpenFile::Mode::kRead);
  const auto length = static_cast<size_t>(file.offset + file.size);
  if (file.size == 0) throw InputError("it is empty");
  if (opened.size() < file.offset + file.size) throw InputError("it is cut short");

  void* const start = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, opened.descriptor(), 0);
  if (start == MAP_FAILED) throw InputError("{}", std::strerror(errno));
  const std::shared_ptr<char> mapping(static_cast<char*>(start), [length](char* memory) { ::munmap(memory, length); });

  const auto view = [&](std::string_view bytes, at::IntArrayRef shape, at::ScalarType type) {
    const ptrdiff_t offset = bytes.data() - mapping.get();
    if (offset % at::elementSize(type) != 0) return tensor_from_bytes(bytes, shape, type);

    require_size(bytes.size(), shape, type);
    return at::from_blob(mapping.get() + offset, shape, [mapping](void*) {}, at::dtype(type));
  };

  const std::string_view bytes(mapping.get() + file.offset, file.size);
  if (lowercase(file.name).ends_with(".npy")) return {{"", parse_npy(bytes, view)}};

  std::map<std::string, Array> arrays;
  for (const auto& [name, tensor] : decode_safetensors(bytes, view).tensors) arrays[name] = {.numbers = tensor};
  return arrays;
}

}  // namespace lockstep
