#include "formats/image/stack.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/error.h"
#include "core/text.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

/// What is done with the planes along one axis.
struct AxisPlan {
  int64_t size = 1;
  std::vector<int64_t> taken;  ///< The places along it that are read.
  std::string projection;      ///< max, min or mean. If it is empty, the planes lie side by side as channels.
};

AxisPlan all_of_axis(int64_t size, std::string projection) {
  AxisPlan plan{.size = size, .taken = std::vector<int64_t>(size), .projection = std::move(projection)};
  std::iota(plan.taken.begin(), plan.taken.end(), 0);
  return plan;
}

[[noreturn]] void refuse_open_axis(const Stack::Axis& axis) {
  constexpr const char* kWays = "to max, min, mean, middle or the number of one, or to channels to keep them all";
  if (axis.name == 'Z') throw InputError("it is a z-stack of {} slices. Set data.slices {}", axis.size, kWays);
  if (axis.name == 'T') throw InputError("it is a time series of {} frames. Set data.frames {}", axis.size, kWays);
  throw InputError(
      "it has {} pages, and does not say what they are. If they are channels, set data.axes=CYX. If they are depths or "
      "times, set data.slices {}",
      axis.size, kWays);
}

AxisPlan plan_axis(const Stack::Axis& axis, const PlaneChoice& choice) {
  if (axis.name == 'C') return all_of_axis(axis.size, /*projection=*/"");

  const bool is_time = axis.name == 'T' || (axis.name == Stack::kUnnamed && choice.slices.empty());
  const std::string& way = is_time ? choice.frames : choice.slices;
  if (way.empty()) refuse_open_axis(axis);
  if (way == "middle") return {.size = axis.size, .taken = {axis.size / 2}};

  const std::optional<int64_t> number = parse_number<int64_t>(way);
  if (!number) return all_of_axis(axis.size, way == "channels" ? "" : way);
  if (*number > axis.size) {
    throw InputError("it has {}, and data.{} asks for number {}", counted(axis.size, is_time ? "frame" : "slice"),
                     is_time ? "frames" : "slices", *number);
  }
  return {.size = axis.size, .taken = {*number - 1}};
}

/// Reads the planes of a stack one at a time, so that a projection never holds more than two of them.
class StackFolder {
 public:
  StackFolder(const Stack& stack, const PlaneChoice& choice) : stack_(stack) {
    int64_t stride = 1;
    for (const Stack::Axis& axis : std::views::reverse(stack.axes)) {
      if (axis.size > 1) steps_.push_back({axis.name, stride, plan_axis(axis, choice)});
      stride *= axis.size;
    }

    // Whatever the file's order, the slices of a frame are projected first, and channels change fastest.
    std::ranges::stable_sort(steps_, {}, [](const Step& step) { return std::string_view("TZ?C").find(step.name); });
    if (std::ranges::count(steps_, Stack::kUnnamed, &Step::name) > 1)
      throw InputError("it has several axes without names. Name them in data.axes, as in ZCYX");
  }

  [[nodiscard]] Tensor fold(size_t depth = 0, int64_t first_plane = 0) {
    if (depth == steps_.size()) return read_plane(first_plane);

    const auto& [name, stride, plan] = steps_[depth];
    if (plan.projection.empty() && std::ssize(plan.taken) > kMostChannels)
      throw InputError("it would have {} channels; the limit is {}", plan.taken.size(), kMostChannels);

    std::vector<Tensor> parts;
    for (const int64_t place : plan.taken) {
      const Tensor part = fold(depth + 1, first_plane + place * stride);
      if (plan.projection.empty() || parts.empty()) {
        parts.push_back(part);
        require_image_size(part.size(0), part.size(1), part.size(2) * std::ssize(parts));
      } else {
        parts[0] = project(plan.projection, parts[0], part);
      }
    }

    if (plan.projection == "mean") return (parts[0] / plan.size).to(at::kFloat);
    return parts.size() == 1 ? parts[0] : at::cat(parts, /*dim=*/2);
  }

 private:
  struct Step {
    char name;
    int64_t stride;
    AxisPlan plan;
  };

  static Tensor project(const std::string& projection, const Tensor& so_far, const Tensor& next) {
    if (projection == "max") return at::maximum(so_far, next);
    if (projection == "min") return at::minimum(so_far, next);
    return so_far.to(at::kDouble) + next;
  }

  Tensor read_plane(int64_t number) {
    Tensor plane = in_common_type(stack_.plane(number));
    if (!first_.defined()) first_ = plane;
    if (plane.sizes() != first_.sizes() || plane.scalar_type() != first_.scalar_type())
      throw InputError("its pages differ in their channels or in the type of their values");
    return plane;
  }

  const Stack& stack_;
  std::vector<Step> steps_;
  Tensor first_;
};

int64_t find_channel(const std::string& wanted, const std::vector<std::string>& names, int64_t count) {
  const std::optional<int64_t> number = parse_number<int64_t>(wanted);
  if (number && *number <= count) return *number - 1;

  // A channel's name may be a number too, such as a wavelength.
  const auto named = std::ranges::find(names, lowercase(wanted), lowercase);
  if (named != names.end()) return named - names.begin();

  const std::string unnamed = number ? "" : " without names";
  throw InputError("it has {}{}, and data.channels asks for {}", counted(count, "channel"),
                   names.empty() ? unnamed : fmt::format(" ({})", list_some(names, 8)),
                   number ? "number " + wanted : fmt::format("'{}'", wanted));
}

}  // namespace

Tensor in_common_type(const Tensor& values) {
  switch (values.scalar_type()) {
    case at::kBool:
      return values.to(at::kByte) * 255;
    case at::kUInt16:
      return values.to(at::kInt);
    case at::kUInt32:
    case at::kUInt64:
      return values.to(at::kLong);
    case at::kHalf:
      return values.to(at::kFloat);
    default:
      return values;
  }
}

std::vector<Stack::Axis> stack_axes(const std::string& names, at::IntArrayRef sizes) {
  std::vector<Stack::Axis> axes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    char name = names.empty() ? Stack::kUnnamed : names[i];
    if (name == 'S') name = 'C';  // The samples of a pixel, such as red, green and blue.
    const bool is_known = std::string_view("CZT").find(name) != std::string_view::npos;
    axes.push_back({.name = is_known ? name : Stack::kUnnamed, .size = sizes[i]});
  }
  return axes;
}

bool looks_like_channels(at::IntArrayRef shape, size_t axis) {
  constexpr int64_t kFewChannels = 8;
  const int64_t size = shape[axis];
  const int64_t others = std::min(shape[(axis + 1) % 3], shape[(axis + 2) % 3]);
  return size < others && (size <= kFewChannels || (axis == 2 && 4 * size <= others));
}

std::string guess_axes(at::IntArrayRef shape, const PlaneChoice& choice) {
  if (choice.axes.size() == shape.size()) return choice.axes;
  if (shape.size() == 2) return "YX";

  if (shape.size() == 3 && choice.axes.empty()) {
    if (shape[2] <= 4 || looks_like_channels(shape, 2)) return "YXC";
    const bool expects_a_stack = !choice.slices.empty() || !choice.frames.empty();
    return looks_like_channels(shape, 0) && !expects_a_stack ? "CYX" : "?YX";
  }

  throw InputError("its shape is {}, {}", shape.vec(),
                   choice.axes.empty()
                       ? "where an image has 2 or 3 axes. Name the axes of a stack in data.axes, as in ZCYX"
                       : fmt::format("but data.axes is {}", choice.axes));
}

Stack stack_of_array(const Tensor& array, const std::string& axes) {
  const auto y = static_cast<int64_t>(axes.find('Y'));
  const auto x = static_cast<int64_t>(axes.find('X'));
  if (array.numel() == 0) throw InputError("its shape is {}, which has no pixels", array.sizes().vec());

  std::string others = axes;
  std::erase_if(others, [](char name) { return name == 'Y' || name == 'X'; });
  const Tensor planes = array.movedim({y, x}, {-2, -1});

  const auto plane = [planes](int64_t number) {
    Tensor chosen = planes;
    for (int64_t axis = planes.dim() - 3; axis >= 0; --axis) {
      chosen = chosen.select(axis, number % planes.size(axis));
      number /= planes.size(axis);
    }
    return chosen.unsqueeze(2);
  };
  return {.axes = stack_axes(others, planes.sizes().slice(0, others.size())), .plane = plane};
}

Tensor flatten_stack(Stack& stack, const PlaneChoice& choice) {
  Tensor pixels = StackFolder(stack, choice).fold();

  // Means have fractions. A file with one slice must then have the same type as the others.
  if (choice.slices == "mean" || choice.frames == "mean") pixels = pixels.to(at::kFloat);

  std::vector<std::string>& names = stack.channel_names;
  if (std::ssize(names) != pixels.size(2)) names.clear();
  if (choice.channels.empty()) return pixels;

  std::vector<int64_t> places;
  std::vector<std::string> chosen_names;
  for (const std::string& wanted : choice.channels) {
    places.push_back(find_channel(wanted, names, pixels.size(2)));
    if (!names.empty()) chosen_names.push_back(names[places.back()]);
  }
  names = std::move(chosen_names);
  return pixels.index_select(2, at::tensor(places));
}

}  // namespace lockstep
