// Tables with a row an image: its path and its labels.
#include <list>

#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"
#include "formats/archive.h"
#include "tasks/classification/layouts/label_columns.h"

namespace lockstep::classification {
namespace {

int path_fit(const std::string& column) {
  static const std::map<std::string, int> kNames{{"path", 3},      {"filepath", 3},   {"imagepath", 3}, {"file", 2},
                                                 {"filename", 2},  {"imagefile", 2},  {"image", 2},     {"img", 2},
                                                 {"imagename", 1}, {"imageindex", 1}, {"imageid", 1}};
  const auto found = kNames.find(plain_spelling(column));
  return found == kNames.end() ? 0 : found->second;
}

/// The words of a table's name, without its endings; none if it is not named like a table.
std::vector<std::string> table_words(const File& file) {
  std::vector<std::string> words = split_words(lowercase(fs::path(file.name).filename().string()), "._- ");
  if (!words.empty() && words.back() == "gz") words.pop_back();
  if (words.size() < 2 || (words.back() != "csv" && words.back() != "tsv")) return {};
  words.pop_back();
  return words;
}

std::optional<size_t> first_column(const Table& table, const std::set<std::string>& plain_names) {
  const auto found = std::ranges::find_if(
      table.header, [&](const std::string& name) { return plain_names.contains(plain_spelling(name)); });
  return found == table.header.end() ? std::nullopt : std::optional<size_t>(found - table.header.begin());
}

/// Finds the images of one table, all by the one rule that finds most of its first rows.
class ImageFinder {
 public:
  ImageFinder(const Root& root, const File& table_file, const Table& table, size_t column)
      : root_(root),
        on_disk_(table_file.offset == 0 && !is_archive(root.path)),
        base_(fs::is_directory(root.path) ? root.path : root.path.parent_path()),
        folder_(fs::path(table_file.name).parent_path()) {
    constexpr size_t kRowsTried = 20;
    const std::string stem = fs::path(table_file.name).stem().string();
    int64_t most = 0;
    Rule best;
    for (const char* ending : {"", ".jpg", ".png", ".jpeg", ".tif"}) {
      for (const Rule& rule : {Rule{"", false, ending}, Rule{"", true, ending}, Rule{"images/", false, ending},
                               Rule{stem + "/", false, ending}}) {
        rule_ = rule;
        const int64_t found =
            std::ranges::count_if(table.rows | std::views::take(kRowsTried),
                                  [&](const TableRow& row) { return find(row.cells[column]).size > 0; });
        if (found > most) std::tie(most, best) = std::pair(found, rule);
      }
    }
    if (most == 0) {
      throw InputError("{}:{}: there is no image '{}' beside the table, under images/ or in the folder above",
                       table.name, table.rows[0].line, table.rows[0].cells[column]);
    }
    rule_ = std::move(best);
  }

  /// One that is missing cannot be read.
  [[nodiscard]] File find(std::string path) const {
    std::ranges::replace(path, '\\', '/');
    if (rule_.without_first_folder) path.erase(0, path.find('/') + 1);
    const std::string name = (folder_ / (rule_.prefix + path + rule_.ending)).lexically_normal().string();
    const auto listed = std::ranges::lower_bound(root_.files, name, {}, &File::name);
    if (listed != root_.files.end() && listed->name == name) return *listed;
    const fs::path place = (on_disk_ ? base_ : root_.path) / name;
    std::error_code absent;
    return fs::is_regular_file(place, absent) ? File::on_disk(place, name) : File{name, place};
  }

 private:
  struct Rule {
    std::string prefix;
    bool without_first_folder = false;  ///< CheXpert's paths start with the name of the set's own folder.
    std::string ending;
  };

  const Root& root_;
  bool on_disk_;
  fs::path base_, folder_;
  Rule rule_;
};

/// The columns that say how a radiograph was taken.
struct ViewColumns {
  explicit ViewColumns(const Table& table)
      : side(first_column(table, {"frontal/lateral"})),
        view(first_column(table, {"ap/pa", "viewposition", "projection"})) {}

  [[nodiscard]] bool wanted(const TableRow& row, const std::vector<std::string>& views) const {
    const bool lateral = side && lowercase(row.cells[*side]) == "lateral";
    if (views.empty() || (!lateral && !view)) return true;
    return std::ranges::count(views, lateral ? "l" : lowercase(row.cells[view.value_or(0)]), lowercase) > 0;
  }

  std::optional<size_t> side, view;
};

Split split_in(const Table& table, const TableRow& row, size_t column) {
  const std::string& cell = row.cells[column];
  if (const auto split = split_named(lowercase(cell) == "validate" ? "val" : cell)) return *split;
  throw InputError("{}:{}: the split '{}' is not train, val or test", table.name, row.line, cell);
}

/// One table, and the job of each of its columns.
struct Sheet {
  Sheet(const Root& root, const File& file, Table read)
      : file(file),
        table(std::move(read)),
        path(std::ranges::max_element(table.header, {}, path_fit) - table.header.begin()),
        group(root.options.group ? table.find(*root.options.group) : std::nullopt) {
    std::set<size_t> taken;
    for (const auto& column : {std::optional(path), views.side, views.view, split_column, group})
      taken.insert(column.value_or(path));
    if (root.labelled) labels.emplace(table, taken, root.options);
  }

  const File& file;
  Table table;
  size_t path;
  ViewColumns views{table};
  std::optional<size_t> split_column = first_column(table, {"split"}), group;
  std::optional<LabelColumns> labels;
};

/// Drops a test table that has no labels, as competitions give them.
void settle_labels(const Root& root, std::list<Sheet>& sheets) {
  std::vector<LabelColumns*> labels;
  sheets.remove_if([&](Sheet& sheet) {
    if (sheet.labels && sheet.labels->found()) {
      labels.push_back(&*sheet.labels);
      return false;
    }
    if (sheets.size() == 1 || split_in_name(sheet.file.name) != Split::kTest) {
      throw InputError("{}: cannot tell which columns are the labels; set data.label_columns to some of {}",
                       sheet.table.name, list_some(sheet.table.header, 12));
    }
    warn("{} has no labels, so it is no test split; `lockstep predict` takes it", sheet.table.name);
    return true;
  });
  LabelColumns::settle(labels, root.options);
}

void add_rows(const Root& root, const Sheet& sheet, std::vector<Entry>& entries) {
  const auto& [file, table, path, views, split_column, group, labels] = sheet;
  const ImageFinder finder(root, file, table, path);
  const Split split = split_in_name(fs::path(file.name).filename()).value_or(Split::kTrain);
  int64_t other_views = 0;
  for (const TableRow& row : table.rows) {
    if (row.cells.size() > table.header.size())
      throw InputError("{}:{}: it has more cells than the header; quote any that hold a separator", table.name,
                       row.line);
    if (row.cells[path].empty()) throw InputError("{}:{}: '{}' is empty", table.name, row.line, table.header[path]);
    if (labels && !views.wanted(row, root.options.views)) {
      ++other_views;
      continue;
    }
    const File image = finder.find(row.cells[path]);
    Entry& entry = entries.emplace_back(
        Entry{{image.name, split_column && labels ? split_in(table, row, *split_column) : split}, {image}});
    if (group) entry.sample.group = row.cells[*group];
    if (labels) labels->read(row, entry);
  }
  if (other_views == std::ssize(table.rows))
    root.options.scope()["views"].refuse(fmt::format("no row of {} has one of these views; [] takes all", table.name));
  if (other_views > 0) warn("{}: leaving out {} not in data.views", table.name, counted(other_views, "row"));
}

}  // namespace

std::vector<Entry> read_tables(const Root& root) {
  const bool alone = root.files.size() == 1, insisted = root.options.format == "table";
  if (!root.labelled && !alone && !insisted) return {};  // In a folder, `predict` takes the images themselves.
  int64_t top = INT64_MAX;
  for (const File& file : root.files) top = std::min<int64_t>(top, std::ranges::count(file.name, '/'));
  std::list<Sheet> sheets;
  for (const File& file : root.files) {
    if (std::ranges::count(file.name, '/') > top) continue;
    const std::vector<std::string> words = table_words(file);
    // Other tables, such as one of credits, may lie beside class folders.
    const bool telling =
        std::ranges::any_of(words, [](const std::string& word) { return word == "labels" || split_named(word); });
    if (words.empty() || !(telling || alone || insisted)) continue;
    Table table = read_table(file, path_fit);
    if (std::ranges::any_of(table.header, [](const std::string& name) { return path_fit(name) > 0; })) {
      sheets.emplace_back(root, file, std::move(table));
    } else if (alone || insisted || !sheets.empty()) {
      throw InputError("{} has no column of images; call it 'path'. It has {}", table.name, list_some(table.header, 8));
    }
  }
  if (root.labelled && !sheets.empty()) settle_labels(root, sheets);
  std::vector<Entry> entries;
  for (const Sheet& sheet : sheets) add_rows(root, sheet, entries);
  return entries;
}

}  // namespace lockstep::classification
