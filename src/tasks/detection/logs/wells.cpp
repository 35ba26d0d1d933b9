#include "tasks/detection/logs/wells.h"

#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"
#include "formats/archive.h"
#include "formats/arrays.h"
#include "formats/image/image.h"

namespace lockstep::detection {
namespace {

bool is_array(const File& file) { return lowercase(file.name).ends_with(".npy"); }
bool is_well_table(const File& file) { return lowercase(fs::path(file.name).filename().string()) == "wells.csv"; }

/// The files that lie directly in a folder, by their names in lower case.
using Siblings = std::map<std::string, File>;

/// Finds the array or image that `table` means by `well`, which is a file's name with or without its ending.
const File& find_log(const Siblings& siblings, const File& table, const std::string& well) {
  std::vector<const File*> logs;
  const std::string wanted = lowercase(well);
  const auto consider = [&](const std::string& name, const File& file) {
    const bool has_the_name = name == wanted || fs::path(name).stem() == wanted;
    if (has_the_name && (is_array(file) || has_image_extension(name))) logs.push_back(&file);
  };

  if (siblings.contains(wanted)) consider(wanted, siblings.at(wanted));
  const std::string prefix = wanted + ".";
  for (auto next = siblings.lower_bound(prefix); next != siblings.end() && next->first.starts_with(prefix); ++next) {
    consider(next->first, next->second);
  }

  if (logs.empty()) {
    throw InputError("{} lists '{}', but no {}.npy or image of that name lies beside it", table.name, well, well);
  }
  if (logs.size() > 1) {
    throw InputError("{}: '{}' could be {} or {}; give its ending", table.name, well, logs[0]->name, logs[1]->name);
  }
  return *logs[0];
}

/// Hands the picks in a picks.csv to their wells.
void add_shared_picks(std::vector<Well>& wells, const File& table) {
  std::map<std::string, Well*> by_name;
  for (Well& well : wells) by_name.emplace(lowercase(well.name), &well);

  for (const PlanePick& pick : read_picks(table, wells.size() == 1 ? wells[0].name : "")) {
    if (pick.well.empty()) throw InputError("{} needs a column 'well', since there are several logs", table.name);

    const auto well = by_name.find(lowercase(pick.well));
    if (well == by_name.end()) {
      throw InputError("{} has picks of '{}', which wells.csv does not list", table.name, pick.well);
    }
    well->second->picks.push_back(pick);
  }
}

/// Gives each well its picks, from picks.csv or from a table with the well's own name.
void add_picks(std::vector<Well>& wells, const Siblings& siblings) {
  if (siblings.contains("picks.csv")) add_shared_picks(wells, siblings.at("picks.csv"));

  for (Well& well : wells) {
    const auto own = siblings.find(lowercase(well.name) + ".csv");
    if (own != siblings.end()) {
      if (!well.picks.empty()) {
        throw InputError("both {} and picks.csv have picks of {}; keep one", own->second.name, well.name);
      }
      well.picks = read_picks(own->second, well.name);
    }
    std::ranges::stable_sort(well.picks, {}, &PlanePick::depth);
  }
}

std::vector<Well> read_folder(const File& table, const Siblings& siblings, bool with_picks,
                              std::vector<Unread>& unlisted) {
  const fs::path folder = fs::path(table.name).parent_path();
  std::set<std::string> listed;
  std::vector<Well> wells;
  for (WellRow& row : read_well_rows(table)) {
    const File& log = find_log(siblings, table, row.name);
    row.name = fs::path(log.name).stem();
    if (!row.split) row.split = split_in_name(folder.filename().string());
    wells.push_back({row, log});
    listed.insert(log.name);
  }
  if (with_picks) add_picks(wells, siblings);

  for (const auto& [name, file] : siblings) {
    if (is_array(file) && !listed.contains(file.name)) {
      unlisted.push_back({file.name, table.name + " does not list it"});
    }
  }
  return wells;
}

/// Resizes a log with antialiasing. Gaps take no part, and a pixel that is mostly gap stays a gap.
Tensor resize_log(const Tensor& log, int64_t rows, int64_t columns) {
  const auto resize = [&](const Tensor& map) {
    return at::_upsample_bilinear2d_aa(map.unsqueeze(0).unsqueeze(0), {rows, columns}, /*align_corners=*/false)[0][0];
  };
  const Tensor weights = resize(log.isfinite().to(at::kFloat));
  return (resize(log.nan_to_num()) / weights).masked_fill_(weights < 0.5, NAN);
}

}  // namespace

bool holds_logs(const fs::path& root) {
  if (!fs::exists(root)) return false;
  const std::vector<File> files = list_files(root);
  if (std::ranges::any_of(files, is_well_table)) return true;

  // Arrays are images if files of boxes come with them.
  const auto is_for_boxes = [](const File& file) {
    const std::string name = lowercase(file.name);
    return has_image_extension(name) || name.ends_with(".json") || name.ends_with(".xml") ||
           name.find("labels/") != std::string::npos;
  };
  return std::ranges::any_of(files, is_array) && std::ranges::none_of(files, is_for_boxes);
}

std::vector<Well> find_wells(const fs::path& root, bool with_picks, std::vector<Unread>& unlisted) {
  // A single file is read with the files that lie directly beside it.
  const bool alone = fs::is_regular_file(root) && !is_archive(root);
  std::vector<File> files = list_files(alone ? fs::absolute(root).parent_path() : root);
  if (alone) std::erase_if(files, [](const File& file) { return file.name.find('/') != std::string::npos; });

  std::map<fs::path, Siblings> folders;
  for (const File& file : files) {
    const fs::path path = file.name;
    folders[path.parent_path()].emplace(lowercase(path.filename().string()), file);
  }

  std::vector<Well> wells;
  for (const File& file : files) {
    if (!is_well_table(file)) continue;
    std::ranges::move(read_folder(file, folders[fs::path(file.name).parent_path()], with_picks, unlisted),
                      std::back_inserter(wells));
  }

  // If that file is a log, only its own well is wanted.
  if (alone && !is_well_table({root})) {
    std::erase_if(wells, [&](const Well& well) { return well.log.name != root.filename(); });
    for (Well& well : wells) well.split.reset();
    unlisted.clear();
  }

  if (!wells.empty()) return wells;
  throw InputError(
      "{}: a log needs a row in a wells.csv beside it, with its name, and its top depth, row step and diameter in "
      "metres:\n"
      "  well,top,step,diameter\n  {},2450.0,0.00254,0.216",
      root.string(), alone ? root.stem().string() : "NAME");
}

Tensor decode_log(const File& file, const std::vector<double>& gap_values, bool legacy) {
  const Tensor stored = naming(file.name, [&] {
    const Tensor values = is_array(file) ? parse_npy(file.read()).numbers : decode_values(file.read(), legacy).mean(2);
    if (values.defined() && values.dim() == 2 && std::min(values.size(0), values.size(1)) >= 2) return values;
    throw InputError("a log is an array of numbers, with one row per depth and one column per direction");
  });

  const Tensor log = stored.to(at::kFloat).contiguous();
  log.masked_fill_(log.isinf(), NAN);
  for (const double value : gap_values) log.masked_fill_(log == static_cast<float>(value), NAN);
  if (log.isnan().all().item<bool>()) throw InputError("{} has nothing but gaps", file.name);
  return log;
}

Tensor standardise_log(const Tensor& log, int64_t rows, int64_t columns) {
  const bool keeps_size = rows == log.size(0) && columns == log.size(1);
  const Tensor values = keeps_size ? log : resize_log(log, rows, columns);

  // These are plain loops, because the last bits of ATen's sums depend on the number of threads.
  const std::span all(values.const_data_ptr<float>(), values.numel());
  double count = 0, sum = 0;
  for (const double value : all) {
    if (std::isnan(value)) continue;
    ++count;
    sum += value;
  }
  const double mean = sum / count;

  double squares = 0;
  for (const double value : all) {
    if (!std::isnan(value)) squares += (value - mean) * (value - mean);
  }
  const double deviation = squares > 0 ? std::sqrt(squares / count) : 1;

  constexpr double kFurthest = 8;  // In standard deviations. Logs often have spikes.
  return ((values - mean) / deviation).clamp(-kFurthest, kFurthest).to(at::kHalf);
}

}  // namespace lockstep::detection
