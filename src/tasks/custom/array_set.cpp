#include "tasks/custom/array_set.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/threads.h"
#include "data/table_roles.h"
#include "tasks/custom/awkward_samples.h"

namespace lockstep::custom {
namespace {

std::string type_in_words(at::ScalarType type) { return fmt::to_string(c10::getDtypeNames(type).first); }

/// Whether an array of this type means the same in the program's type. Bytes are often pixels that the user's code
/// scales, so they stand for no other type.
bool can_stand_for(at::ScalarType given, at::ScalarType wanted) {
  if (wanted == at::kLong) return at::isIntegralType(given, /*includeBool=*/false);
  return given == wanted || (at::isFloatingType(given) && at::isFloatingType(wanted));
}

std::vector<int64_t> shape_of_a_sample(const program::Input& field) {
  std::vector<int64_t> shape;
  for (size_t axis = 1; axis < field.sizes.size(); ++axis) shape.push_back(field.sizes[axis].value_or(-1));
  return shape;
}

/// The arrays that may say which split or group a sample is in, as a table. They have text or whole numbers, and the
/// model does not read them, unless the config names them.
Table notes_on_samples(const Block& block, int64_t samples, const std::vector<std::string>& fields,
                       const DataConfig& config) {
  Table table{.name = block.name.empty() ? "the data" : block.name};
  for (const auto& [name, array] : block.arrays) {
    const Tensor& numbers = array.numbers;
    const bool has_labels = numbers.defined()
                                ? numbers.dim() == 1 && numbers.size(0) == samples && !numbers.is_floating_point()
                                : std::ssize(array.texts) == samples;
    if (!has_labels || (std::ranges::count(fields, name) > 0 && config.group != name)) continue;

    table.header.push_back(name);
    table.rows.resize(samples);
    const Tensor whole = numbers.defined() ? numbers.to(at::kLong).contiguous() : Tensor();
    for (int64_t row = 0; row < samples; ++row) {
      table.rows[row].line = row;
      table.rows[row].cells.push_back(whole.defined() ? std::to_string(whole.const_data_ptr<int64_t>()[row])
                                                      : array.texts[row]);
    }
  }
  return table;
}

}  // namespace

ArraySet::ArraySet(std::shared_ptr<const TaskProgram> program, const DataRequest& request)
    : program_(std::move(program)),
      request_(request),
      fields_(request.labelled ? program_->fields : program_->fields_to_predict) {
  if (fields_.empty()) {
    program_->module().refuse(
        "predicts nothing, since its loss never calls the model itself; train with lockstep.fit(..., "
        "predict=FUNCTION)");
  }
}

std::vector<Tensor> ArraySet::checked_arrays(const Block& block) const {
  const auto keys = block.arrays | std::views::keys;
  const std::vector<std::string> names(keys.begin(), keys.end());

  std::vector<Tensor> arrays;
  for (const program::Input& field : fields_) {
    // To predict from one field, a lone array may have any name.
    const bool is_lone = !request_.labelled && fields_.size() == 1 && names.size() == 1;
    const auto found = is_lone ? block.arrays.begin() : block.arrays.find(field.name);
    if (found == block.arrays.end())
      throw InputError("it has no array '{}', only {}", field.name, list_some(names, 12));

    const Tensor& array = found->second.numbers;
    const std::vector<int64_t> shape = shape_of_a_sample(field);
    if (!array.defined() || !can_stand_for(array.scalar_type(), field.type)) {
      throw InputError("{} holds {}, but the model was exported for {}", found->first,
                       array.defined() ? type_in_words(array.scalar_type()) : "text", type_in_words(field.type));
    }
    if (array.dim() == 0 || array.sizes().slice(1) != shape) {
      throw InputError("{} has the shape {}, but the model takes a row of {} for each sample", found->first,
                       array.sizes().vec(), shape);
    }
    if (!arrays.empty() && array.size(0) != arrays[0].size(0)) {
      throw InputError("{} has {} but {} has {}", fields_[0].name, counted(arrays[0].size(0), "row"), found->first,
                       array.size(0));
    }
    arrays.push_back(array.contiguous());
  }
  return arrays;
}

Listing ArraySet::list(const fs::path& root) {
  const std::vector<std::string> names = names_of(program_->fields);
  Listing listing;
  for (const Block& block : find_blocks(root, names)) {
    const fs::path place = fs::is_directory(root) ? root / block.name : root;
    const std::vector<Tensor> arrays = naming(place.string(), [&] { return checked_arrays(block); });
    const int64_t samples = arrays[0].size(0);
    blocks_.push_back({count_, arrays});
    count_ += samples;

    const Table notes = notes_on_samples(block, samples, names, request_.config);
    const TableRoles roles(notes, request_, /*may_be_pattern=*/true);
    if (roles.group) listing.group_column = notes.header[*roles.group];

    for (int64_t row = 0; row < samples; ++row) {
      Sample sample{.name = fmt::format("{}{}", block.name, row), .split = block.split};
      if (roles.split) {
        const auto own = naming((root / sample.name).string(), [&] { return roles.split_of(notes.rows[row]); });
        if (own) sample.split = own;
      }
      if (roles.group) sample.group = notes.rows[row].cells[*roles.group];
      listing.samples.push_back(std::move(sample));
    }
  }

  if (listing.samples.empty()) throw InputError("the arrays in {} have no rows", root.string());
  return listing;
}

const ArraySet::Rows& ArraySet::rows_of(int64_t id) const {
  return *std::prev(std::ranges::upper_bound(blocks_, id, {}, &Rows::first_id));
}

std::string_view ArraySet::bytes_of_row(int64_t id, size_t field) const {
  const Rows& rows = rows_of(id);
  const size_t length = rows.arrays[field].nbytes() / rows.arrays[field].size(0);
  return bytes_of(rows.arrays[field]).substr((id - rows.first_id) * length, length);
}

TensorMap ArraySet::load(const Pick& pick) const {
  TensorMap batch{{kSampleIds, at::tensor(pick.ids)}, {kLike, at::empty({std::ssize(pick.ids), 0})}};
  for (size_t field = 0; field < fields_.size(); ++field) {
    std::vector<int64_t> shape = shape_of_a_sample(fields_[field]);
    shape.insert(shape.begin(), std::ssize(pick.ids));
    const Tensor gathered = at::empty(shape, fields_[field].type);

    auto* next = static_cast<char*>(gathered.data_ptr());
    for (int64_t row = 0; const int64_t id : pick.ids) {
      const Rows& rows = rows_of(id);
      const at::ScalarType stored = rows.arrays[field].scalar_type();
      if (stored == gathered.scalar_type()) {
        std::ranges::copy(bytes_of_row(id, field), next);
      } else if (stored == at::kDouble && gathered.scalar_type() == at::kFloat) {  // NumPy's default, so worth a loop.
        const int64_t length = gathered.numel() / gathered.size(0);
        const std::span wide(rows.arrays[field].const_data_ptr<double>() + (id - rows.first_id) * length, length);
        std::ranges::copy(wide, gathered.data_ptr<float>() + row * length);
      } else {
        gathered[row].copy_(rows.arrays[field][id - rows.first_id]);
      }
      next += gathered.nbytes() / pick.ids.size();
      ++row;
    }
    batch[fields_[field].name] = gathered;
  }
  return batch;
}

int64_t ArraySet::samples_to_read_at_once() const {
  constexpr int64_t kElementsAtOnce = 1 << 20;
  int64_t elements = 1;
  for (const program::Input& field : fields_) elements += c10::multiply_integers(shape_of_a_sample(field));
  return kElementsAtOnce / elements + 1;
}

std::string ArraySet::try_sample(int64_t id) const try {
  const at::NoGradGuard no_grad;
  const TensorMap twice = load({.ids = {id, id}});  // Not every program takes a batch of one.
  const TensorMap outputs =
      program_->run_on_host({.outputs = {request_.labelled ? "value/loss/" : kPredictions}}, twice);

  const auto is_finite = [](const Tensor& output) { return output.isfinite().all().item<bool>(); };
  if (std::ranges::all_of(outputs | std::views::values, is_finite)) return {};
  return request_.labelled ? "the loss is then not finite" : "the prediction is then not finite";
} catch (const InputError& error) {
  return fmt::format("the model fails on it: {}", error.what());
}

std::vector<Inspection> ArraySet::inspect(const SampleIds& ids, int64_t threads) {
  // A sample is known by what the model is given, which leaves out its labels.
  const std::vector<std::string> inputs = names_of(program_->model_inputs.empty() ? fields_ : program_->model_inputs);

  std::vector<Inspection> inspections(ids.size());
  AwkwardSamples awkward(fields_, std::ssize(ids));

  const int64_t at_once = samples_to_read_at_once();
  parallel_each((std::ssize(ids) + at_once - 1) / at_once, threads, [&](int64_t number) {
    const int64_t first = number * at_once;
    const int64_t count = std::min(at_once, std::ssize(ids) - first);
    const TensorMap batch = load({.ids = {ids.begin() + first, ids.begin() + first + count}});
    awkward.note(batch, first);

    for (const program::Input& field : fields_) {
      const std::string_view bytes = bytes_of(batch.at(field.name));
      const size_t length = bytes.size() / count;
      const bool is_input = std::ranges::count(inputs, field.name) > 0;
      for (int64_t row = 0; row < count; ++row) {
        Inspection& inspection = inspections[first + row];
        inspection.hash = hash_bytes(bytes.substr(row * length, length), inspection.hash);
        if (is_input) inspection.identity = hash_bytes(bytes.substr(row * length, length), inspection.identity);
      }
    }
  });

  const auto problem_with = [&](int64_t place) { return try_sample(ids[place]); };
  for (const auto& [place, problem] : awkward.find_problems(problem_with)) inspections[place].problem = problem;
  return inspections;
}

Json ArraySet::describe() const {
  Json fields = Json::object();
  for (const program::Input& field : program_->fields)
    fields[field.name] = {{"type", type_in_words(field.type)}, {"shape", shape_of_a_sample(field)}};
  return {{"fields", fields}, {"predictions", program_->predictions}};
}

std::string ArraySet::summary() const {
  std::vector<std::string> words;
  for (const program::Input& field : fields_) {
    const std::vector<int64_t> shape = shape_of_a_sample(field);
    words.push_back(shape.empty() ? field.name : fmt::format("{} of {}", field.name, fmt::join(shape, " x ")));
  }
  return list_some(words, 8);
}

}  // namespace lockstep::custom
