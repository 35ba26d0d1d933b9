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
constexpr uint64_t kMostElements = uint64_t{1} << 40;

/// How much of a name from the file a message repeats.
constexpr size_t kLongestQuote = 40;

/// The bytes of each storage, by its key.
using StorageRecords = std::map<std::string, std::string_view, std::less<>>;

/// The entries of a pickled dict, by their keys.
using PickleEntries = std::map<std::string_view, const PickleNode*>;

/// The name of the function or class that an object is made by; empty for anything else.
std::string_view maker_of(const PickleNode& node) {
  const bool named = node.kind == PickleNode::Kind::kObject && node.at(0).kind == PickleNode::Kind::kGlobal;
  return named ? node.at(0).at(1).bytes : "";
}

/// The arguments (storage, offset, sizes, strides, ...) of a tensor or a parameter; null for anything else.
const PickleNode* tensor_arguments(const PickleNode& node) {
  const PickleNode& tensor = maker_of(node).starts_with("_rebuild_parameter") ? node.at(1).at(0) : node;
  const bool is_tensor = maker_of(tensor) == "_rebuild_tensor_v2" || maker_of(tensor) == "_rebuild_tensor";
  return is_tensor ? &tensor.at(1) : nullptr;
}

/// The entries of a dict or an OrderedDict; none for anything else.
PickleEntries entries_of(const PickleNode& node) {
  PickleEntries entries;
  const bool ordered = maker_of(node) == "OrderedDict";
  if (!ordered && node.kind != PickleNode::Kind::kDict) return entries;

  if (ordered && !node.at(1).items.empty()) {  // Python 2 passes them as a list of pairs.
    for (const PickleNode* pair : node.at(1).at(0).items) entries[pair->at(0).bytes] = &pair->at(1);
  }

  // An OrderedDict's first two items are its class and its arguments.
  for (size_t i = ordered ? 2 : 0; i + 1 < node.items.size(); i += 2) entries[node.at(i).bytes] = &node.at(i + 1);
  return entries;
}

bool holds_tensors(const PickleNode& node) {
  return std::ranges::any_of(entries_of(node), [](const auto& entry) { return tensor_arguments(*entry.second); });
}

PickleEntries find_state_dict(const PickleNode& root) {
  auto entries = entries_of(root);
  for (const char* key : {"model", "state_dict", "model_state_dict", "model_state", "net", "weights"}) {
    if (entries.contains(key) && holds_tensors(*entries.at(key))) return entries_of(*entries.at(key));
  }
  if (holds_tensors(root)) return entries;

  std::vector<std::string> keys;
  keys.reserve(entries.size());
  for (const auto& [key, value] : entries) keys.emplace_back(key.substr(0, kLongestQuote));
  throw InputError(
      "it has no state dict, at the top or under 'model' or 'state_dict'{}; use torch.save(model.state_dict(), ...)",
      keys.empty() ? "" : fmt::format(" (its keys are {})", list_some(keys, 8)));
}

/// The element type of a storage, whose `id` is ("storage", type, key, device, number of elements).
at::ScalarType storage_type(const PickleNode& id) {
  static const std::map<std::string_view, at::ScalarType> kTypes{
      {"FloatStorage", at::kFloat}, {"DoubleStorage", at::kDouble}, {"HalfStorage", at::kHalf},
      {"LongStorage", at::kLong},   {"IntStorage", at::kInt},       {"BFloat16Storage", at::kBFloat16},
      {"ShortStorage", at::kShort}, {"CharStorage", at::kChar},     {"ByteStorage", at::kByte},
      {"BoolStorage", at::kByte}};
  const auto found = kTypes.find(id.at(1).at(1).bytes);
  if (found == kTypes.end())
    throw InputError("it holds a {}, which is not supported", id.at(1).at(1).bytes.substr(0, kLongestQuote));
  return found->second;
}

uint64_t natural_number(const PickleNode& node) {
  if (node.kind != PickleNode::Kind::kInteger || node.integer < 0) throw InputError("it has a damaged tensor");
  return node.integer;
}

/// The tensor that `arguments` describe, once it is certain that all of its elements lie within `storage`.
Tensor view_of(const Tensor& storage, const PickleNode& arguments) {
  const PickleNode& stored_sizes = arguments.at(2);
  const size_t axes = stored_sizes.items.size();
  if (axes > kMostAxes) throw InputError("it has a damaged tensor");
  const PickleNode& stored_strides = arguments.at(3);
  if (stored_strides.items.size() != axes) throw InputError("it has a damaged tensor");
  const uint64_t offset = natural_number(arguments.at(1));

  std::vector<int64_t> sizes, strides;
  uint64_t elements = 1;
  uint64_t last_index = offset;
  bool overflow = false;
  for (size_t axis = 0; axis < axes; ++axis) {
    const uint64_t size = natural_number(stored_sizes.at(axis));
    const uint64_t stride = natural_number(stored_strides.at(axis));
    sizes.push_back(static_cast<int64_t>(size));
    strides.push_back(size > 1 ? static_cast<int64_t>(stride) : 1);

    const uint64_t extent = std::max<uint64_t>(size, 1);
    uint64_t reach = 0;
    overflow = overflow || c10::mul_overflows(extent, elements, &elements) ||
               c10::mul_overflows(extent - 1, stride, &reach) || c10::add_overflows(last_index, reach, &last_index);
  }

  if (overflow || elements > kMostElements) throw InputError("it has a tensor of an impossible size");
  if (std::ranges::count(sizes, 0) > 0) return storage.new_empty(sizes);
  if (std::cmp_greater_equal(last_index, storage.numel()))
    throw InputError("it has a tensor that reaches past its data");
  return storage.as_strided(sizes, strides, static_cast<int64_t>(offset));
}

TensorMap build_tensors(const PickleNode& root, const StorageRecords& records) {
  std::map<std::string_view, Tensor> storages;  // Each is copied once, so the result is no larger than the records.
  TensorMap tensors;
  for (const auto& [name, value] : find_state_dict(root)) {
    const PickleNode* arguments = tensor_arguments(*value);
    if (arguments == nullptr) continue;

    const PickleNode& id = arguments->at(0).at(0);
    const std::string_view key = id.at(2).bytes;
    const auto record = records.find(key);
    if (record == records.end()) throw InputError("it lacks the data of a tensor");

    Tensor& storage = storages[record->first];
    if (!storage.defined()) {
      const at::ScalarType type = storage_type(id);
      const auto elements = static_cast<int64_t>(natural_number(id.at(4)));
      storage = tensor_from_bytes(record->second, elements, type);
    }
    tensors[std::string(name)] = view_of(storage, *arguments);
  }
  return tensors;
}

TensorMap decode_zip_format(std::string_view bytes) {
  // torch.save does not compress, but a file may have been zipped anew.
  const auto members = read_zip(bytes, /*most_bytes=*/16 * bytes.size());

  std::string_view pickle;
  StorageRecords records;
  for (const auto& [path, contents] : members) {
    const std::string name = path.substr(path.find('/') + 1);  // All members lie in one top folder.
    if (name == "data.pkl") pickle = contents;
    if (name.starts_with("data/")) records[name.substr(name.find('/') + 1)] = contents;
    if (name == "byteorder" && contents != "little") throw InputError("it was saved on a big-endian machine");
  }

  if (pickle.empty()) throw InputError("it is a zip, but not one that torch.save wrote");
  return build_tensors(Pickle(pickle).root(), records);
}

/// The format before PyTorch 1.6 starts with five pickles: a magic number, the version, the system, the object and the
/// storages' keys. Each storage follows, after its number of elements.
TensorMap decode_old_format(std::string_view bytes) {
  constexpr size_t kPickles = 5;
  ByteReader reader(bytes);
  std::deque<Pickle> pickles;
  while (pickles.size() < kPickles) {
    pickles.emplace_back(reader.rest());
    reader.take(pickles.back().length());
  }
  const Pickle& object = pickles[3];
  const Pickle& keys = pickles[4];

  // Only the object says which type, and so which size, the elements of each storage have.
  std::map<std::string_view, at::ScalarType> types;
  for (const PickleNode& node : object.nodes()) {
    if (node.kind != PickleNode::Kind::kPersistent) continue;
    const PickleNode& id = node.at(0);
    if (id.at(0).bytes == "storage") types[id.at(2).bytes] = storage_type(id);
  }

  StorageRecords records;
  for (const PickleNode* key : keys.root().items) {
    if (!types.contains(key->bytes)) throw InputError("it has a damaged storage");
    const uint64_t elements = reader.little_endian(sizeof(uint64_t));
    uint64_t size = 0;
    if (c10::mul_overflows(elements, at::elementSize(types[key->bytes]), &size))
      throw InputError("it has a damaged storage");
    records[std::string(key->bytes)] = reader.take(size);
  }
  return build_tensors(object.root(), records);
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

  // LibTorch's `pickle_save` would tag the dict with a call that `torch.load` refuses.
  std::string pickle;
  torch::jit::Pickler pickler([&](const char* bytes, size_t size) { pickle.append(bytes, size); },
                              /*tensor_table=*/nullptr, /*type_renamer=*/nullptr,
                              /*memoized_class_types=*/nullptr, /*get_tensor_id=*/nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(dict);
  pickler.stop();

  std::string file;
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* bytes, size_t size) {
    file.append(static_cast<const char*>(bytes), size);
    return size;
  });
  zip.writeRecord("data.pkl", pickle.data(), pickle.size());
  const std::vector<Tensor>& storages = pickler.tensorData();
  for (size_t key = 0; key < storages.size(); ++key) {
    zip.writeRecord(fmt::format("data/{}", key), storages[key].const_data_ptr(), storages[key].nbytes());
  }
  zip.writeEndOfFile();
  return file;
}

}  // namespace lockstep
