// The safetensors format. It has no checksum, so ours travels in the metadata, and is verified when present.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/files.h"
#include "formats/arrays.h"

namespace lockstep {

struct Safetensors {
  TensorMap tensors;  ///< On the host.
  std::map<std::string, std::string> metadata;
};

/// Equal contents give equal bytes.
std::string encode_safetensors(const Safetensors& contents);

/// Whether `bytes` begin like such a file.
inline bool is_safetensors(std::string_view bytes) { return bytes.size() > 8 && bytes[8] == '{'; }

Safetensors decode_safetensors(std::string_view bytes, const MakeTensor& make = tensor_from_bytes);
Safetensors read_safetensors(const fs::path& path);

}  // namespace lockstep
