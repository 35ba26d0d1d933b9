#include "formats/image/tiff_description.h"

#include <pugixml.hpp>

#include <map>

#include "core/error.h"
#include "core/json.h"
#include "core/text.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

constexpr int64_t kMostPlanes = 10'000'000;

/// The text of `description` from `key` to the next of the characters in `ends`; empty if `key` is not there.
std::string text_after(const std::string& description, const std::string& key, const char* ends) {
  const size_t place = description.find(key);
  if (place == std::string::npos) return "";

  const size_t start = place + key.size();
  return description.substr(start, description.find_first_of(ends, start) - start);
}

/// The product of some sizes from a file, or 0 if they cannot be right.
int64_t count_planes(at::IntArrayRef sizes) {
  int64_t planes = 1;
  for (const int64_t size : sizes) planes = size < 1 || size > kMostPlanes || planes > kMostPlanes ? 0 : planes * size;
  return planes > kMostPlanes ? 0 : planes;
}

// ImageJ writes lines such as "slices=5".

int64_t imagej_count(const std::string& description, const std::string& key) {
  return parse_number<int64_t>(text_after(description, fmt::format("\n{}=", key), /*ends=*/"\n")).value_or(1);
}

std::optional<TiffLayout> imagej_layout(const std::string& description, int64_t pages) {
  const std::vector sizes{imagej_count(description, "frames"), imagej_count(description, "slices"),
                          imagej_count(description, "channels")};
  if (!description.starts_with("ImageJ") || count_planes(sizes) != pages) return std::nullopt;
  return TiffLayout{.axes = stack_axes("TZC", sizes)};
}

// OME writes XML, whose elements may have the prefix of a namespace.

std::vector<pugi::xml_node> ome_children(const pugi::xml_node& parent, const std::string& name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node& child : parent.children()) {
    const std::string_view whole = child.name();
    if (whole.substr(whole.find(':') + 1) == name) found.push_back(child);
  }
  return found;
}

/// The <TiffData> elements may put each plane on any page.
std::vector<int64_t> ome_page_order(const pugi::xml_node& pixels, const std::vector<Stack::Axis>& axes, int64_t pages) {
  const std::vector<pugi::xml_node> runs = ome_children(pixels, "TiffData");
  if (runs.size() < 2) return {};

  std::vector<int64_t> order(pages, -1);
  int64_t listed = 0;
  for (const pugi::xml_node& run : runs) {
    int64_t plane = 0;
    for (const auto& [name, size] : axes)
      plane = plane * size + run.attribute(fmt::format("First{}", name).c_str()).as_int();

    const int64_t page = run.attribute("IFD").as_int();
    const int64_t count = run.attribute("PlaneCount").as_int(1);
    listed += count;
    if (std::min({plane, page, count}) < 0 || std::max(plane, page) + count > pages || listed > pages) break;
    for (int64_t i = 0; i < count; ++i) order[plane + i] = page + i;
  }

  if (std::ranges::count(order, -1) > 0) throw InputError("its OME description does not give each plane a page");
  return order;
}

std::optional<TiffLayout> ome_layout(const std::string& description, int64_t pages, int64_t samples) {
  pugi::xml_document document;
  if (description.find("OME") == std::string::npos || !document.load_string(description.c_str())) return std::nullopt;
  const std::vector<pugi::xml_node> images = ome_children(document.document_element(), "Image");
  if (images.empty() || ome_children(images[0], "Pixels").empty()) return std::nullopt;
  const pugi::xml_node pixels = ome_children(images[0], "Pixels")[0];

  // The order is written from the fastest axis to the slowest, as in XYCZT.
  const std::string order = pixels.attribute("DimensionOrder").as_string("XYCZT");
  if (order.size() != 5) return std::nullopt;
  const std::string names(order.rbegin(), order.rbegin() + 3);
  std::vector<int64_t> sizes;
  for (const char name : names) {
    const int64_t size = pixels.attribute(fmt::format("Size{}", name).c_str()).as_int(1);
    sizes.push_back(name == 'C' ? std::max<int64_t>(1, size / samples) : size);
  }

  // A set that keeps each plane in a file of its own repeats the whole description in every file.
  const int64_t planes = count_planes(sizes);
  if (planes != pages && pages == 1) return std::nullopt;
  if (planes < pages && images.size() > 1)
    throw InputError("it holds {} separate images; save each as a file of its own", images.size());
  if (planes != pages) {
    throw InputError("its OME description has {}, but it has {} pages; save the whole image as one file",
                     counted(planes, "plane"), pages);
  }

  TiffLayout layout{.axes = stack_axes(names, sizes)};
  if (pages > 1) layout.page_of_plane = ome_page_order(pixels, layout.axes, pages);
  for (const pugi::xml_node& channel : ome_children(pixels, "Channel")) {
    if (const std::string name = channel.attribute("Name").as_string(); !name.empty() && is_utf8(name))
      layout.channel_names.push_back(name);
  }
  return layout;
}

// tifffile writes JSON, such as {"shape": [5, 512, 512], "axes": "CYX"}.

struct ArrayNote {
  std::vector<int64_t> shape;
  std::string axes;
  bool is_behind_one_page = false;
};

ArrayNote read_array_note(const std::string& description) try {
  if (!description.starts_with("{\"")) return {};
  const Json note = parse_json(description);
  return {.shape = note.at("shape").get<std::vector<int64_t>>(),
          .axes = note.value("axes", ""),
          .is_behind_one_page = note.value("truncated", false)};
} catch (const std::exception&) {
  return {};  // Some other program's JSON.
}

/// An array's last two axes lie within a page, and so does one of samples. The others count the pages.
at::IntArrayRef axes_of_pages(const ArrayNote& note, int64_t samples) {
  const size_t within = samples > 1 ? 3 : 2;
  return at::IntArrayRef(note.shape).slice(0, std::max(note.shape.size(), within) - within);
}

std::optional<TiffLayout> array_layout(const ArrayNote& note, int64_t pages, int64_t samples,
                                       const PlaneChoice& choice) {
  const at::IntArrayRef sizes = axes_of_pages(note, samples);
  if (pages == 1 || count_planes(sizes) != pages) return std::nullopt;

  const auto fits = [&](const std::string& axes) {
    return axes.size() == note.shape.size() && std::ranges::count(axes, 'Y') == 1 && std::ranges::count(axes, 'X') == 1;
  };
  std::string axes = fits(note.axes) && note.axes.find('Q') == std::string::npos ? note.axes : "";
  if (axes.empty() && fits(choice.axes)) axes = choice.axes;
  if (axes.empty() && samples == 1 && note.shape.size() == 3 && looks_like_channels(note.shape, 2)) axes = "YXC";

  if (samples == 1 && !axes.empty() && !axes.ends_with("YX"))
    return TiffLayout{.array_shape = note.shape, .array_axes = axes};
  return TiffLayout{.axes = stack_axes(axes, sizes)};
}

}  // namespace

int64_t hidden_pages(const std::string& description) {
  const ArrayNote note = read_array_note(description);
  const int64_t pages =
      note.is_behind_one_page ? count_planes(axes_of_pages(note, /*samples=*/1)) : imagej_count(description, "images");
  return std::clamp<int64_t>(pages, 1, kMostPlanes);
}

TiffLayout describe_tiff(const std::string& description, int64_t pages, int64_t samples, const PlaneChoice& choice) {
  std::optional<TiffLayout> layout = ome_layout(description, pages, samples);
  if (!layout) layout = imagej_layout(description, pages);
  if (!layout) layout = array_layout(read_array_note(description), pages, samples, choice);
  if (!layout) {
    const bool is_named = choice.axes.find("YX") == 1;
    return {.axes = stack_axes(is_named ? choice.axes : "", {pages})};
  }

  // ImageJ calls the pages of any plain stack slices, even if they are channels.
  const auto is_long = [](const Stack::Axis& axis) { return axis.size > 1; };
  if (description.starts_with("ImageJ") && choice.axes.find("YX") == 1 &&
      std::ranges::count_if(layout->axes, is_long) == 1)
    layout->axes = stack_axes(choice.axes, {pages});
  return *layout;
}

std::optional<double> microns_in_tags(double pixels_per_unit, bool in_centimetres, const std::string& description) {
  static const std::map<std::string, double> kMicronsIn{{"micron", 1},   {"microns", 1},   {"um", 1},
                                                        {"\\u00B5m", 1}, {"\xC2\xB5m", 1}, {"\xB5m", 1},
                                                        {"&#181;m", 1},  {"nm", 1e-3},     {"mm", 1e3}};
  const auto value_of = [&](const std::string& key) { return text_after(description, key, /*ends=*/"\"\n"); };
  const auto if_sound = [](double microns) {
    return microns > 0 && std::isfinite(microns) ? std::optional(microns) : std::nullopt;
  };

  // OME gives the size itself, by default in microns.
  if (const auto across = parse_number<double>(value_of(" PhysicalSizeX=\""))) {
    const std::string unit = value_of(" PhysicalSizeXUnit=\"");
    const double side = mean_side(*across, parse_number<double>(value_of(" PhysicalSizeY=\"")).value_or(*across));
    if (unit.empty()) return if_sound(side);
    if (kMicronsIn.contains(unit)) return if_sound(side * kMicronsIn.at(unit));
  }

  // ImageJ names the unit of the resolution in the description.
  if (const auto unit = kMicronsIn.find(value_of("\nunit=")); unit != kMicronsIn.end())
    return if_sound(unit->second / pixels_per_unit);

  constexpr double kMicronsPerCentimetre = 10'000;
  constexpr double kMicronsPerInch = 25'400;
  constexpr double kCoarsestScan = 10;  // Past that it is a printer's setting, such as 72 dots per inch.
  const double microns = (in_centimetres ? kMicronsPerCentimetre : kMicronsPerInch) / pixels_per_unit;
  return microns < kCoarsestScan ? if_sound(microns) : std::nullopt;
}

}  // namespace lockstep
