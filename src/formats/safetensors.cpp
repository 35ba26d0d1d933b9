#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/hash.h"
#include "core/json.h"
#include "formats/byte_reader.h"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kChecksumKey = "lockstep.xxh3";

using NamedType = std::pair<std::string_view, at::ScalarType>;
constexpr std::array<NamedType, 10> kSafetensorsTypes{{{"BOOL", at::kBool},
                                                       {"U8", at::kByte},
                                                       {"I8", at::kChar},
                                                       {"I16", at::kShort},
                                                       {"I32", at::kInt},
                                                       {"I64", at::kLong},
                                                       {"F16", at::kHalf},
                                                       {"BF16", at::kBFloat16},
                                                       {"F32", at::kFloat},
                                                       {"F64", at::kDouble}}};

Tensor decode_entry(const Json& entry, std::string_view data, const MakeTensor& make) {
  const auto name = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(kSafetensorsTypes, name, &NamedType::first);
  if (type == kSafetensorsTypes.end()) throw InputError("its element type {} is not supported", name);

  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  ByteReader reader(data);
  reader.take(begin);
  return make(reader.take(end - begin), entry.at("shape").get<std::vector<int64_t>>(), type->second);
}

/// The header's length and then its text, which is padded so that the data after it is aligned.
std::string encode_header(Json header, uint64_t checksum) {
  constexpr size_t kAlignment = 8;
  header["__metadata__"][kChecksumKey] = to_hex(checksum);
  std::string text = to_text(header);
  text.append((kAlignment - text.size() % kAlignment) % kAlignment, ' ');

  const auto length = std::bit_cast<std::array<char, sizeof(uint64_t)>>(uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text;
}

}  // namespace

std::string encode_safetensors(const Safetensors& contents) {
  // The widest elements go first, which leaves every tensor aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> tensors(contents.tensors.begin(), contents.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& entry) { return entry.second.element_size(); });

  Json header = {{"__metadata__", contents.metadata}};
  size_t size = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* type = std::ranges::find(kSafetensorsTypes, tensor.scalar_type(), &NamedType::second);
    TORCH_CHECK(type != kSafetensorsTypes.end() && tensor.is_cpu(), "cannot store ", name, ", a ", tensor.toString());
    header[name] = {
        {"dtype", type->first}, {"shape", tensor.sizes().vec()}, {"data_offsets", {size, size + tensor.nbytes()}}};
    size += tensor.nbytes();
  }

  // The data is copied once. Every checksum is equally long, so the header can be replaced afterwards.
  std::string bytes = encode_header(header, /*checksum=*/0);
  const size_t start = bytes.size();
  bytes.reserve(start + size);
  for (const auto& [name, tensor] : tensors) bytes += bytes_of(tensor.contiguous());
  const uint64_t checksum = hash_bytes(std::string_view(bytes).substr(start));
  bytes.replace(0, start, encode_header(std::move(header), checksum));
  return bytes;
}

Safetensors decode_safetensors(std::string_view bytes, const MakeTensor& make) try {
  if (!is_safetensors(bytes)) throw InputError("it is not a safetensors file");
  ByteReader reader(bytes);
  const uint64_t header_length = reader.little_endian(sizeof(uint64_t));
  const Json header = parse_json(reader.take(header_length));

  Safetensors contents;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      if (!entry.is_null()) entry.get_to(contents.metadata);
    } else {
      contents.tensors[name] = decode_entry(entry, reader.rest(), make);
    }
  }

  const auto checksum = contents.metadata.extract(kChecksumKey);
  if (checksum && checksum.mapped() != to_hex(hash_bytes(reader.rest()))) {
    throw InputError("it is damaged: its checksum does not match");
  }
  return contents;
} catch (const Json::exception&) {
  throw InputError("it is damaged: its header is not valid");
}

Safetensors read_safetensors(const fs::path& path) {
  const std::string bytes = read_file(path);
  return naming(path.string(), [&] { return decode_safetensors(bytes); });
}

}  // namespace lockstep
