// libFuzzer's entry. The first byte of an input picks the parser.
#include "fuzz/parsers.h"

namespace {

const std::vector<lockstep::fuzz::Parser>& all_parsers() {
  static const auto kParsers = lockstep::fuzz::parsers();
  return kParsers;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the names are libFuzzer's.
/// Starts the corpus, which is the last argument, from the valid inputs.
extern "C" int LLVMFuzzerInitialize(const int* count, char** const* arguments) {
  const lockstep::fs::path corpus = (*arguments)[*count - 1];
  for (char number = 0; const auto& parser : all_parsers()) {
    if (is_directory(corpus)) lockstep::write_file(corpus / parser.name, number++ + parser.valid);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) try {
  if (size == 0 || bytes[0] >= all_parsers().size()) return -1;
  all_parsers()[bytes[0]].parse({reinterpret_cast<const char*>(bytes) + 1, size - 1});
  return 0;
} catch (const lockstep::InputError&) {
  return 0;
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
