// Turns the JSON of a graph into nodes that are ready to call.
#include "core/error.h"
#include "program/arithmetic.h"
#include "program/graph.h"
#include "program/operators.h"

namespace lockstep::program {
namespace {

at::ScalarType type_named(const std::string& name) {
  const auto& types = c10::getStringToDtypeMap();
  if (!types.contains(name)) throw InputError("it has the unknown type {}", name);
  return types.at(name);
}

c10::IValue read_constant(const Json& stored) {
  static const std::map<std::string, at::MemoryFormat> kFormats{{"contiguous_format", at::MemoryFormat::Contiguous},
                                                                {"preserve_format", at::MemoryFormat::Preserve},
                                                                {"channels_last", at::MemoryFormat::ChannelsLast},
                                                                {"channels_last_3d", at::MemoryFormat::ChannelsLast3d}};
  static const std::map<std::string, double> kNotFinite{{"inf", INFINITY}, {"-inf", -INFINITY}, {"nan", NAN}};

  if (stored.is_null()) return {};
  if (stored.is_boolean()) return stored.get<bool>();
  if (stored.is_number_float()) return stored.get<double>();
  if (stored.is_number()) return stored.get<int64_t>();
  if (stored.is_string()) return stored.get<std::string>();

  if (stored.contains("dtype")) return type_named(stored.at("dtype"));
  if (stored.contains("complex"))
    return c10::complex<double>(stored.at("complex").at(0).get<double>(), stored.at("complex").at(1).get<double>());
  if (const auto found = kNotFinite.find(stored.value("float", "")); found != kNotFinite.end()) return found->second;
  if (const auto found = kFormats.find(stored.value("memory_format", "")); found != kFormats.end())
    return found->second;
  if (stored.value("layout", "") == "strided") return at::kStrided;
  throw InputError("it has the unknown argument {}", to_text(stored));
}

/// Reads the nodes in order, and so knows which slots have a value.
class GraphReader {
 public:
  explicit GraphReader(size_t filled) : filled_(filled) {}

  Node read_node(const Json& stored) {
    Node node{.op = stored.at("op"), .result = filled_, .region = read_region(stored), .place = stored.value("at", "")};
    const Json& arguments = stored.at("args");
    if (!arguments.is_array()) throw InputError("the arguments of {} are not a list", node.op);

    if (node.op.find("::") == std::string::npos) {
      node.function = python_function(node.op, arguments.size());
      node.returns_alias = node.op == "getitem" || node.op == "choose";
      for (const Json& argument : arguments) node.arguments.push_back(read_argument(argument, c10::AnyType::get()));
    } else {
      bind_operator(node, arguments);
    }

    ++filled_;
    return node;
  }

  [[nodiscard]] Slot read_slot(const Json& stored) const {
    if (!stored.is_number_unsigned() || stored.get<Slot>() >= filled_)
      throw InputError("it uses the value {} before that is computed", to_text(stored));
    return stored;
  }

 private:
  void bind_operator(Node& node, const Json& arguments) const {
    const std::optional<c10::OperatorHandle> allowed = find_allowed_operator(node.op);
    if (!allowed) {
      throw InputError("it calls {}{}, which is not among the operators that lockstep runs", node.op,
                       node.place.empty() ? "" : " at " + node.place);
    }

    const c10::OperatorHandle& handle = *allowed;
    const std::vector<c10::Argument>& wanted = handle.schema().arguments();
    if (arguments.size() > wanted.size()) throw InputError("it gives {} too many arguments", node.op);

    for (size_t i = 0; i < wanted.size(); ++i) {
      const std::optional<c10::IValue>& fallback = wanted[i].default_value();
      if (i < arguments.size()) {
        node.arguments.push_back(read_argument(arguments[i], wanted[i].type()));
      } else if (fallback) {
        node.arguments.push_back({.constant = *fallback});
      } else {
        throw InputError("it gives {} no {}", node.op, wanted[i].name());
      }

      const c10::AliasInfo* alias = wanted[i].alias_info();
      if (alias != nullptr && alias->isWrite()) node.arguments.back().list_slots(node.writes);
    }

    node.function = function_of(handle);
    node.is_random = handle.hasTag(at::Tag::nondeterministic_seeded);
    node.returns_alias = may_return_alias(handle);
  }

  [[nodiscard]] Region read_region(const Json& stored) const {
    Region region{.no_grad = stored.value("no_grad", false)};
    if (stored.contains("only_if")) region.only_if = read_slot(stored.at("only_if"));
    if (!stored.contains("autocast")) return region;

    const Json& autocast = stored.at("autocast");
    region.autocast = AutocastRegion{.only_on_gpu = autocast.at("device") != "cpu"};
    if (!autocast.at("dtype").is_null()) region.autocast->type = type_named(autocast.at("dtype"));
    return region;
  }

  [[nodiscard]] Argument read_argument(const Json& stored, c10::TypePtr type) const {
    using enum Argument::Kind;
    if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();

    if (stored.is_array()) return read_list(stored, type);
    if (stored.contains("slot")) return {.kind = kSlot, .slot = read_slot(stored.at("slot")), .type = type};
    if (stored.contains("device")) return {.kind = kDevice};
    if (stored.contains("dtype") && stored.at("dtype") == "float32") return {.kind = kFloatType};
    return {.constant = converted(read_constant(stored), *type)};
  }

  [[nodiscard]] Argument read_list(const Json& stored, const c10::TypePtr& type) const {
    const auto list_type = type->cast<c10::ListType>();
    if (!list_type) throw InputError("it has the list {} where {} is needed", to_text(stored), type->str());

    Argument list{.kind = Argument::Kind::kList, .type = list_type->getElementType()};
    for (const Json& item : stored) list.items.push_back(read_argument(item, list.type));

    const auto is_constant = [](const Argument& item) { return item.kind == Argument::Kind::kConstant; };
    if (!std::ranges::all_of(list.items, is_constant)) return list;

    const c10::impl::GenericList constants(list.type);
    for (const Argument& item : list.items) constants.push_back(item.constant);
    return {.constant = constants};
  }

  size_t filled_;
};

Input read_input(const Json& stored) {
  Input input{.name = stored.at("name"), .type = type_named(stored.at("dtype"))};
  for (const Json& size : stored.at("sizes"))
    input.sizes.push_back(size.is_null() ? std::nullopt : std::optional(size.get<int64_t>()));
  return input;
}

}  // namespace

Graph read_graph(const Json& stored) {
  Graph graph{.state = stored.at("state")};
  for (const Json& input : stored.at("inputs")) graph.inputs.push_back(read_input(input));
  for (const Json& condition : stored.at("conditions"))
    graph.conditions.push_back(
        {.expression = condition.at("holds"), .text = condition.at("text"), .place = condition.at("at")});

  GraphReader reader(graph.state.size() + graph.inputs.size());
  for (const Json& node : stored.at("nodes")) graph.nodes.push_back(reader.read_node(node));
  for (const auto& [name, slot] : stored.at("outputs").items()) graph.outputs[name] = reader.read_slot(slot);

  graph.slots = graph.state.size() + graph.inputs.size() + graph.nodes.size();
  return graph;
}

}  // namespace lockstep::program
