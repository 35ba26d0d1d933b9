#include "formats/torch_file.h"

#include <c10/util/safe_numerics.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include <algorithm>

#include "core/text.h"
#include "formats/archive.h"
#include "formats/arrays.h"
#include "formats/byte_reader.h"
#include "formats/pickle.h"

namespace lockstep {
namespace {

constexpr size_t kMostAxes = 16;

/// The bytes of each storage, by its key.
using StorageRecords = std::map<std::string, std::string_view, std::less<>>;

/// The name of the function or class that an object is made by; empty for anything else.
std::string_view maker_of(const PickleNode& node) {
  const bool named = node.kind == PickleNode::Kind::kObject && node.at(0).kind == PickleNode::Kind::kGlobal;
  return named ? node.at(0).at(1).bytes : "";
}

/// The arguments (storage, offset, sizes, strides, ...) of a tensor or a parameter; null for anything else.
const PickleNode* tensor_arguments(const PickleNode& node) {
  const PickleNode& tensor = maker_of(node).starts_with("_rebuild_parameter") ? node.at(1).at(0) : node;
  return maker_of(tensor) == "_rebuild_tensor_v2" || maker_of(tensor) == "_rebuild_tensor" ? &tensor.at(1) : nullptr;
}

/// The entries of a dict or an OrderedDict.
std::map<std::string_view, const PickleNode*> entries_of(const PickleNode& node) {
  std::map<std::string_view, const PickleNode*> entries;
  const bool ordered = maker_of(node) == "OrderedDict";
  if (!ordered && node.kind != PickleNode::Kind::kDict) return entries;
  if (ordered && !node.at(1).items.empty()) {  // Python 2 passes them as a list of pairs.
    for (const PickleNode* pair : node.at(1).at(0).items) entries[pair->at(0).bytes] = &pair->at(1);
  }
  for (size_t i = ordered ? 2 : 0; i + 1 < node.items.size(); i += 2) entries[node.at(i).bytes] = &node.at(i + 1);
  return entries;
}

bool holds_tensors(const PickleNode& node) {
  return std::ranges::any_of(entries_of(node), [](const auto& entry) { return tensor_arguments(*entry.second); });
}

std::map<std::string_view, const PickleNode*> find_state_dict(const PickleNode& root) {
  auto entries = entries_of(root);
  for (const char* key : {"model", "state_dict", "model_state_dict", "model_state", "net", "weights"}) {
    if (entries.contains(key) && holds_tensors(*entries.at(key))) return entries_of(*entries.at(key));
  }
  if (holds_tensors(root)) return entries;
  std::vector<std::string> keys;
  keys.reserve(entries.size());
  for (const auto& [key, value] : entries) keys.emplace_back(key.substr(0, 40));
  throw InputError(
      "it has no state dict, at the top or under 'model' or 'state_dict'{}; use torch.save(model.state_dict(), ...)",
      keys.empty() ? "" : fmt::format(" (its keys are {})", list_some(keys, 8)));
}

/// `id` is ("storage", type, key, device, number of elements).
at::ScalarType storage_type(const PickleNode& id) {
  static const std::map<std::string_view, at::ScalarType> kTypes{
      {"FloatStorage", at::kFloat}, {"DoubleStorage", at::kDouble}, {"HalfStorage", at::kHalf},
      {"LongStorage", at::kLong},   {"IntStorage", at::kInt},       {"BFloat16Storage", at::kBFloat16},
      {"ShortStorage", at::kShort}, {"CharStorage", at::kChar},     {"ByteStorage", at::kByte},
      {"BoolStorage", at::kByte}};
  const auto found = kTypes.find(id.at(1).at(1).bytes);
  if (found == kTypes.end())
    throw InputError("it holds a {}, which is not supported", id.at(1).at(1).bytes.substr(0, 40));
  return found->second;
}

uint64_t natural_number(const PickleNode& node) {
  if (node.kind != PickleNode::Kind::kInteger || node.integer < 0) throw InputError("it has a damaged tensor");
  return node.integer;
}

Tensor view_of(const Tensor& storage, const PickleNode& arguments) {
  const size_t axes = arguments.at(2).items.size();
  if (axes > kMostAxes || arguments.at(3).items.size() != axes) throw InputError("it has a damaged tensor");
  std::vector<int64_t> sizes, strides;
  uint64_t last = natural_number(arguments.at(1)), elements = 1;
  bool overflow = false;
  for (size_t axis = 0; axis < axes; ++axis) {
    const uint64_t size = natural_number(arguments.at(2).at(axis)), stride = natural_number(arguments.at(3).at(axis));
    uint64_t reach = 0;
    overflow = overflow || c10::mul_overflows(std::max<uint64_t>(size, 1), elements, &elements) ||
               c10::mul_overflows(std::max<uint64_t>(size, 1) - 1, stride, &reach) ||
               c10::add_overflows(last, reach, &last);
    sizes.push_back(static_cast<int64_t>(size));
    strides.push_back(size > 1 ? static_cast<int64_t>(stride) : 1);
  }
  if (overflow || elements > uint64_t{1} << 40) throw InputError("it has a tensor of an impossible size");
  if (std::ranges::count(sizes, 0) > 0) return storage.new_empty(sizes);
  if (std::cmp_greater_equal(last, storage.numel())) throw InputError("it has a tensor that reaches past its data");
  return storage.as_strided(sizes, strides, arguments.at(1).integer);
}

TensorMap build_tensors(const PickleNode& root, const StorageRecords& records) {
  std::map<std::string_view, Tensor> storages;  // Each is copied once, so the result is no larger than the records.
  TensorMap tensors;
  for (const auto& [name, value] : find_state_dict(root)) {
    const PickleNode* arguments = tensor_arguments(*value);
    if (arguments == nullptr) continue;
    const PickleNode& id = arguments->at(0).at(0);
    const auto record = records.find(id.at(2).bytes);
    if (record == records.end()) throw InputError("it lacks the data of a tensor");
    Tensor& storage = storages[record->first];
    if (!storage.defined())
      storage = tensor_from_bytes(record->second, static_cast<int64_t>(natural_number(id.at(4))), storage_type(id));
    tensors[std::string(name)] = view_of(storage, *arguments);
  }
  return tensors;
}

TensorMap decode_zip_format(std::string_view bytes) {
  // torch.save does not compress, but a file may have been zipped anew.
  const auto members = read_zip(bytes, 16 * bytes.size());
  std::string_view pickle;
  StorageRecords records;
  for (const auto& [path, contents] : members) {
    const std::string name = path.substr(path.find('/') + 1);
    if (name == "data.pkl") pickle = contents;
    if (name.starts_with("data/")) records[name.substr(name.find('/') + 1)] = contents;
    if (name == "byteorder" && contents != "little") throw InputError("it was saved on a big-endian machine");
  }
  if (pickle.empty()) throw InputError("it is a zip, but not one that torch.save wrote");
  return build_tensors(Pickle(pickle).root(), records);
}

/// Five pickles: a magic number, the version, the system, the object and the storages' keys. Then each storage.
TensorMap decode_old_format(std::string_view bytes) {
  std::deque<Pickle> pickles;
  ByteReader reader(bytes);
  while (pickles.size() < 5) reader.take(pickles.emplace_back(reader.rest()).length());
  std::map<std::string_view, at::ScalarType> types;
  for (const PickleNode& node : pickles[3].nodes()) {
    if (node.kind == PickleNode::Kind::kPersistent && node.at(0).at(0).bytes == "storage")
      types[node.at(0).at(2).bytes] = storage_type(node.at(0));
  }
  StorageRecords records;
  for (const PickleNode* key : pickles[4].root().items) {
    uint64_t size = 0;
    if (!types.contains(key->bytes) ||
        c10::mul_overflows(reader.little_endian(8), at::elementSize(types[key->bytes]), &size))
      throw InputError("it has a damaged storage");
    records[std::string(key->bytes)] = reader.take(size);
  }
  return build_tensors(pickles[3].root(), records);
}

}  // namespace

TensorMap decode_torch_file(std::string_view bytes) {
  constexpr std::string_view kOldMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (bytes.starts_with("PK")) return decode_zip_format(bytes);
  if (bytes.substr(0, 32).find(kOldMagic) != std::string_view::npos) return decode_old_format(bytes);
  throw InputError("it is neither a safetensors file nor one that torch.save wrote");
}

std::string encode_torch_file(const TensorMap& tensors) {
  const c10::Dict<std::string, Tensor> dict;
  for (const auto& [name, tensor] : tensors) dict.insert(name, tensor.clone());  // A view would bring all its storage.
  // `pickle_save` tags the dict with a call that `torch.load` refuses.
  std::string pickle, file;
  torch::jit::Pickler pickler([&](const char* bytes, size_t size) { pickle.append(bytes, size); }, nullptr, nullptr,
                              nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(dict);
  pickler.stop();
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* bytes, size_t size) {
    file.append(static_cast<const char*>(bytes), size);
    return size;
  });
  zip.writeRecord("data.pkl", pickle.data(), pickle.size());
  for (int64_t number = 0; const Tensor& tensor : pickler.tensorData())
    zip.writeRecord(fmt::format("data/{}", number++), tensor.const_data_ptr(), tensor.nbytes());
  zip.writeEndOfFile();
  return file;
}

}  // namespace lockstep
