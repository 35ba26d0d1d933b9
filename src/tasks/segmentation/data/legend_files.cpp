#include "tasks/segmentation/data/legend_files.h"

#include "core/error.h"
#include "core/text.h"
#include "data/class_names.h"
#include "formats/table.h"
#include "tasks/segmentation/data/legend.h"

namespace lockstep::segmentation {
namespace {

/// The background comes first, however it is spelt.
void add_class(NamedValues& legend, const std::string& name, const std::string& value) {
  const bool is_background = plain_spelling(name) == kBackground;
  const std::string own = is_background ? kBackground : name;
  if (std::ranges::count(legend.classes, own) > 0 || std::ranges::count(legend.values, value) > 0) {
    throw InputError("it has the class '{}' or the value {} twice", own, value);
  }
  legend.classes.insert(is_background ? legend.classes.begin() : legend.classes.end(), own);
  legend.values.insert(is_background ? legend.values.begin() : legend.values.end(), value);
}

std::string colour_from(const std::vector<std::string>& parts) {
  const auto is_byte = [](const std::string& part) { return parse_number<uint8_t>(part).has_value(); };
  if (parts.size() != 3 || !std::ranges::all_of(parts, is_byte)) {
    throw InputError("'{}' is not a colour, which is three numbers from 0 to 255", fmt::join(parts, ","));
  }
  return fmt::format("#{:02x}{:02x}{:02x}", std::stoi(parts[0]), std::stoi(parts[1]), std::stoi(parts[2]));
}

std::vector<std::string> lines_of_legend(const File& file) {
  const std::string text = file.read();
  std::vector<std::string> lines = split_words(without_byte_order_mark(text), "\r\n");
  for (std::string& line : lines) line.erase(line.find_last_not_of(" \t") + 1);
  std::erase_if(lines, [](const std::string& line) { return line.empty() || line.starts_with('#'); });
  return lines;
}

/// Each line is NAME:R,G,B and further parts. Other programs have a labelmap.txt too, with only names.
NamedValues read_cvat_labelmap(const File& file) {
  NamedValues legend;
  for (const std::string& line : lines_of_legend(file)) {
    const std::vector<std::string> parts = split_words(line, ":");
    if (parts.size() >= 2) add_class(legend, parts[0], colour_from(split_words(parts[1], ", ")));
  }
  return legend;
}

/// A name a line, for the values 0, 1 and so on. A list without the background may count from 0 or from 1.
NamedValues read_list_of_names(const File& file) {
  const std::vector<std::string> names = lines_of_legend(file);
  NamedValues legend;
  if (names.empty() || plain_spelling(names[0]) != kBackground) return legend;
  for (const std::string& name : names) add_class(legend, name, std::to_string(legend.values.size()));
  return legend;
}

NamedValues read_legend_table(const File& file) {
  const auto is_name = [](const std::string& cell) { return lowercase(cell) == "name" || lowercase(cell) == "class"; };
  const Table table = read_table(file, is_name);
  const auto name = table.find("name") ? table.find("name") : table.find("class");
  const auto value = table.find("pixel value");
  const auto red = table.find("r"), green = table.find("g"), blue = table.find("b");

  NamedValues legend;
  for (const auto& [line, cells] : table.rows) {
    if (name && value) {
      const auto number = parse_number<uint16_t>(cells[*value]);
      if (!number) throw InputError("line {} has '{}' where a whole number is needed", line, cells[*value]);
      add_class(legend, cells[*name], std::to_string(*number));
    } else if (name && red && green && blue) {
      add_class(legend, cells[*name], colour_from({cells[*red], cells[*green], cells[*blue]}));
    }
  }
  return legend;
}

NamedValues read_if_legend(const File& file) {
  const std::string name = lowercase(fs::path(file.name).filename().string());
  if (name == "labelmap.txt") return read_cvat_labelmap(file);
  if (name == "class_names.txt" || name == "label_names.txt" || name == "classes.txt") return read_list_of_names(file);
  return name == "class_dict.csv" || name == "_classes.csv" ? read_legend_table(file) : NamedValues();
}

}  // namespace

void refuse_contradiction(const NamedValues& first, const NamedValues& second) {
  for (size_t i = 0; i < first.classes.size(); ++i) {
    for (size_t k = 0; k < second.classes.size(); ++k) {
      const bool same_class = plain_spelling(first.classes[i]) == plain_spelling(second.classes[k]);
      const bool same_kind = first.values[i].starts_with('#') == second.values[k].starts_with('#');
      if (!same_kind || same_class == (first.values[i] == second.values[k])) continue;
      throw InputError(
          "{} gives '{}' the value {}, but {} gives '{}' the value {}. Export all masks with one list of classes or, "
          "if only the spelling differs, set data.classes",
          first.file, first.classes[i], first.values[i], second.file, second.classes[k], second.values[k]);
    }
  }
}

void read_legend_files(const fs::path& root, const std::vector<File>& files, std::vector<NamedValues>& legends) {
  for (const File& file : files) {
    NamedValues legend = naming(file.name, [&] { return read_if_legend(file); });
    legend.file = root / file.name;
    const auto is_same = [&](const NamedValues& other) {
      return other.classes == legend.classes && other.values == legend.values;
    };
    if (legend.classes.size() >= 2 && std::ranges::none_of(legends, is_same)) legends.push_back(std::move(legend));
  }
}

}  // namespace lockstep::segmentation
