#include "tasks/custom/task_program.h"

#include "core/text.h"
#include "program/dataflow.h"

namespace lockstep::custom {
namespace {

/// `kind` is "loss" or "metric".
std::vector<Measure> measures_in(const program::Graph& graph, const Json& names, const std::string& kind) {
  std::vector<Measure> measures;
  for (const std::string name : names) {
    const std::string count = fmt::format("count/{}/{}", kind, name);
    measures.push_back({name, fmt::format("value/{}/{}", kind, name), graph.outputs.contains(count) ? count : ""});
  }
  return measures;
}

}  // namespace

TaskProgram::TaskProgram(const std::shared_ptr<OwnModule>& module)
    : module_(std::dynamic_pointer_cast<ExportedModule>(module)) {
  if (!module_) module->refuse("was not written by lockstep.fit");
  const Json& facts = module_->facts();
  const program::Graph scores = module_->program().graph_for({.outputs = {"count/"}});

  terms = measures_in(scores, facts.at("terms"), "loss");
  metrics = measures_in(scores, facts.at("metrics"), "metric");
  facts.at("predictions").get_to(predictions);

  // A prediction's name becomes that of a file.
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter > 127; };
  for (const std::string& name : predictions) {
    if (name.empty() || !std::ranges::all_of(name, is_plain))
      module_->refuse(fmt::format("has a prediction called '{}'", name));
  }

  fields = fields_read({{.training = true, .outputs = {""}}, {.outputs = {""}}});
  fields_to_predict = fields_read({{.outputs = {kPredictions}}});
  model_inputs = fields_read({{.outputs = {"model/"}}});
  if (terms.empty() || fields.empty()) module_->refuse("has no loss that depends on the data");

  training_terms =
      measures_in(module_->program().graph_for({.training = true, .outputs = {"count/"}}), facts.at("terms"), "loss");
  needs_whole_batches = facts.value("mixes_samples", false);
  for (Measure& term : training_terms) {
    term.counted_ahead = is_counted_ahead(term);
    if (!term.count.empty() && !term.counted_ahead) needs_whole_batches = true;
  }
}

std::vector<program::Input> TaskProgram::fields_read(const std::vector<program::Request>& requests) const {
  std::set<std::string> names;
  for (const program::Request& request : requests) {
    const program::Graph graph = module_->program().graph_for(request);
    const std::set<program::Slot> used = program::slots_in_use(graph);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      if (used.contains(graph.slot_of_input(i))) names.insert(graph.inputs[i].name);
    }
  }

  std::vector<program::Input> read = module_->program().inputs();
  std::erase_if(read, [&](const program::Input& input) { return !names.contains(input.name); });
  return read;
}

bool TaskProgram::is_counted_ahead(const Measure& term) const {
  if (term.count.empty()) return false;

  const program::Graph graph = module_->program().graph_for({.training = true, .outputs = {term.count}});
  const auto is_trained = [&](program::Slot slot) {
    return slot < graph.state.size() && module_->program().tensors().at(graph.state[slot]).requires_grad();
  };
  const auto reader = std::ranges::find_if(
      graph.nodes, [&](const program::Node& node) { return std::ranges::any_of(node.reads(), is_trained); });
  if (reader == graph.nodes.end()) return std::ranges::none_of(graph.nodes, &program::Node::is_random);

  if (module_->facts().value("inferred_counts", std::set<std::string>()).contains(term.name)) return false;
  module_->refuse(
      fmt::format("has a loss that is a pair, whose count depends on the model, at {}. A count may depend only on the "
                  "batch. To log "
                  "a second result, give it as a metric",
                  reader->place));
}

TensorMap TaskProgram::run(const program::Request& request, const TensorMap& batch) const try {
  return module_->program().run(request, batch, program::Target::of(batch.at(kLike)));
} catch (const InputError& error) {
  module_->refuse(
      fmt::format("fails on a batch of {}: {}", counted(batch.begin()->second.size(0), "sample"), error.what()));
}

std::string TaskProgram::misfit(bool training, int64_t samples) const {
  TensorMap shapes;
  for (const program::Input& field : fields) {
    std::vector<int64_t> sizes;
    sizes.reserve(field.sizes.size());
    for (const std::optional<int64_t> size : field.sizes) sizes.push_back(size.value_or(samples));
    shapes[field.name] = at::empty({}).expand(sizes);
  }
  return module_->program().misfit(training, shapes);
}

bool TaskProgram::convolves_images() const {
  const auto is_convolution = [](const program::Node& node) {
    return node.op.starts_with("aten::conv2d") || node.op.starts_with("aten::conv_transpose2d");
  };
  return std::ranges::any_of(module_->program().graph_for({.training = true, .outputs = {""}}).nodes, is_convolution);
}

}  // namespace lockstep::custom
