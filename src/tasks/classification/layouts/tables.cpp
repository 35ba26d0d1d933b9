// Tables with a row an image: its path and its labels.
#include <list>

#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/table_roles.h"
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

/// Where there is no other way to find the labels, a bare identifier will do for a path.
int loose_path_fit(const std::string& column) {
  static const std::set<std::string> kIdentifiers{"id",      "idcode",  "name",   "imgid",
                                                  "imgname", "imgpath", "fileid", "fname"};
  return 2 * path_fit(column) + (kIdentifiers.contains(plain_spelling(column)) ? 1 : 0);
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
    const Split split = split_in_name(stem).value_or(Split::kTrain);
    std::vector<std::string> folders = folders_of_split(split);
    folders.push_back(fmt::format("{}/", name_of(split)));  // If only the table was named, no folder has been listed.
    int64_t most = 0;
    Rule best;
    for (const char* ending : {"", ".jpg", ".png", ".jpeg", ".tif"}) {
      std::vector rules{Rule{"", false, ending}, Rule{"", true, ending}, Rule{"images/", false, ending},
                        Rule{stem + "/", false, ending}};
      for (const std::string& folder : folders) rules.push_back({folder, false, ending});
      for (const Rule& rule : rules) {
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

  /// The folders of images below the table that are named for this split, such as `train/` or `train_images/`.
  [[nodiscard]] std::vector<std::string> folders_of_split(Split split) const {
    constexpr size_t kMostFolders = 8;
    std::set<fs::path> folders;
    for (const File& file : root_.files) {
      if (has_image_extension(file.name)) folders.insert(fs::path(file.name).parent_path());
    }
    std::vector<std::string> named;
    for (const fs::path& folder : folders) {
      const fs::path below = folder_.empty() ? folder : folder.lexically_relative(folder_);
      if (split_in_path(below) == split) named.push_back(below.string() + "/");
    }
    return named.size() > kMostFolders ? std::vector<std::string>{} : named;
  }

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

  /// A row is left out only if it says that it has another view. "AP Supine" is an AP view.
  [[nodiscard]] bool wanted(const TableRow& row, const std::vector<std::string>& views, bool legacy) const {
    const bool lateral = side && lowercase(row.cells[*side]) == "lateral";
    if (views.empty() || (!lateral && !view)) return true;
    const std::string cell = lateral ? "l" : lowercase(row.cells[view.value_or(0)]);
    const auto is_listed = [&](const std::string& name) { return std::ranges::count(views, name, lowercase) > 0; };
    if (legacy || is_listed(cell)) return is_listed(cell);

    static const std::set<std::string> kViews{"ap",      "pa",  "l",   "ll",  "rl",  "lat",
                                              "lateral", "lao", "rao", "lpo", "rpo", "oblique"};
    const std::vector<std::string> words = words_in_name(cell);
    return std::ranges::any_of(words, is_listed) ||
           std::ranges::none_of(words, [](const std::string& word) { return kViews.contains(word); });
  }

  std::optional<size_t> side, view;
};

/// One table, and the job of each of its columns.
struct Sheet {
  Sheet(const Root& root, const File& file, Table read)
      : file(file),
        table(std::move(read)),
        path(std::ranges::max_element(table.header, {}, loose_path_fit) - table.header.begin()),
        roles(table, root.request, /*may_be_pattern=*/true) {
    std::set<size_t> taken;
    for (const auto& column : {std::optional(path), views.side, views.view, roles.split, roles.group})
      taken.insert(column.value_or(path));
    if (root.request.labelled) labels.emplace(table, taken, root);
  }

  const File& file;
  Table table;
  size_t path;
  ViewColumns views{table};
  TableRoles roles;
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
    if (sheets.size() == 1 || split_in_path(sheet.file.name) != Split::kTest) {
      if (sheet.labels && !sheet.labels->blank_column().empty())
        throw InputError("{}: the column of labels, '{}', is blank in every row", sheet.table.name,
                         sheet.labels->blank_column());
      throw InputError("{}: cannot tell which columns are the labels; set data.label_columns to some of {}",
                       sheet.table.name, list_some(sheet.table.header, 12));
    }
    warn("{} has no labels, so it is no test split; `lockstep predict` takes it", sheet.table.name);
    return true;
  });
  LabelColumns::settle(labels, root.options);
}

void add_rows(const Root& root, const Sheet& sheet, std::optional<Split> split, std::vector<Entry>& entries,
              std::map<std::string, ClassTally>& classes) {
  const auto& [file, table, path, views, roles, labels] = sheet;
  const ImageFinder finder(root, file, table, path);
  if (roles.group) root.listing.group_column = table.header[*roles.group];

  int64_t other_views = 0;
  for (const TableRow& row : table.rows) {
    const std::string place = fmt::format("{}:{}", table.name, row.line);
    if (row.cells.size() > table.header.size())
      throw InputError("{}: it has more cells than the header; quote any that hold a separator", place);
    if (row.cells[path].empty()) throw InputError("{}: '{}' is empty", place, table.header[path]);
    if (labels && !views.wanted(row, root.options.views, root.request.legacy)) {
      ++other_views;
      continue;
    }

    const File image = finder.find(row.cells[path]);
    Entry& entry = entries.emplace_back(Entry{{image.name, split}, {image}});
    if (const auto own = naming(place, [&] { return sheet.roles.split_of(row); })) entry.sample.split = own;
    if (roles.group) entry.sample.group = row.cells[*roles.group];
    if (!labels) continue;
    labels->read(row, entry);
    ++classes.try_emplace(entry.sample.stratum, 0, place).first->second.count;
  }

  if (other_views == std::ssize(table.rows))
    root.options.scope()["views"].refuse(fmt::format("no row of {} has one of these views; [] takes all", table.name));
  if (other_views > 0) warn("{}: leaving out {} not in data.views", table.name, counted(other_views, "row"));
}

std::vector<Entry> read_sheets(const Root& root, std::list<Sheet>& sheets) {
  if (sheets.empty()) return {};
  const fs::path first_folder = fs::path(sheets.front().file.name).parent_path();
  const bool in_one_folder = std::ranges::all_of(
      sheets, [&](const Sheet& sheet) { return fs::path(sheet.file.name).parent_path() == first_folder; });
  if (root.request.labelled) settle_labels(root, sheets);

  std::vector<Entry> entries;
  std::map<std::string, ClassTally> classes;
  for (const Sheet& sheet : sheets) {
    const fs::path name = sheet.file.name;
    add_rows(root, sheet, split_in_path(in_one_folder ? name.filename() : name), entries, classes);
  }
  if (!root.options.classes) refuse_stray_classes(classes);
  return entries;
}

/// Other tables, such as one of credits, may lie beside class folders.
bool is_named_for_labels(const File& file) {
  const std::string name = fs::path(file.name).filename();
  const std::vector<std::string> words = words_in_name(name);
  return split_in_name(name) || std::ranges::count(words, "labels") > 0;
}

/// A competition's example of an answer looks like a table of labels.
bool is_submission(const File& file) { return lowercase(file.name).find("submission") != std::string::npos; }

/// Adds the tables among `others` that have the same columns as the first sheet, and list images that no sheet has.
void add_like_tables(const Root& root, const std::vector<const File*>& others, std::list<Sheet>& sheets) {
  if (sheets.empty() || others.empty() || root.request.legacy) return;
  std::set<std::string> listed;
  for (const Sheet& sheet : sheets) {
    for (const TableRow& row : sheet.table.rows) listed.insert(row.cells[sheet.path]);
  }

  const Sheet& first = sheets.front();
  for (const File* file : others) {
    Table table;
    try {
      table = read_table(*file, loose_path_fit);
    } catch (const InputError&) {
      continue;  // It is not like the first, which could be read.
    }
    const auto is_new = [&](const TableRow& row) { return !listed.contains(row.cells[first.path]); };
    if (table.header == first.table.header && std::ranges::any_of(table.rows, is_new))
      sheets.emplace_back(root, *file, std::move(table));
  }
}

}  // namespace

std::vector<Entry> read_tables(const Root& root) {
  const bool insisted = root.files.size() == 1 || root.options.format == "table";
  if (!root.request.labelled && !insisted) return {};  // In a folder, `predict` takes the images themselves.
  int64_t top = INT64_MAX;
  for (const File& file : root.files) top = std::min<int64_t>(top, std::ranges::count(file.name, '/'));

  const HeaderTest fit = insisted ? loose_path_fit : path_fit;
  std::list<Sheet> sheets;
  std::vector<const File*> others;
  for (const File& file : root.files) {
    if (std::ranges::count(file.name, '/') > top || table_words(file).empty()) continue;
    if (!insisted && !is_named_for_labels(file)) {
      if (!is_submission(file)) others.push_back(&file);
      continue;
    }
    Table table = read_table(file, fit);
    if (std::ranges::any_of(table.header, fit)) {
      sheets.emplace_back(root, file, std::move(table));
    } else if (insisted || !sheets.empty()) {
      throw InputError("{} has no column of images; call it 'path'. It has {}", table.name, list_some(table.header, 8));
    }
  }
  add_like_tables(root, others, sheets);
  return read_sheets(root, sheets);
}

std::vector<Entry> read_any_tables(const Root& root) {
  std::vector<const File*> named, others;
  for (const File& file : root.files) {
    if (!table_words(file).empty() && !is_submission(file))
      (is_named_for_labels(file) ? named : others).push_back(&file);
  }

  std::list<Sheet> sheets;
  for (const File* file : named.empty() ? others : named) {
    Table table = read_table(*file, loose_path_fit);
    if (std::ranges::none_of(table.header, loose_path_fit))
      throw InputError("{} has no column of images; call it 'path'. It has {}", table.name, list_some(table.header, 8));
    sheets.emplace_back(root, *file, std::move(table));
  }
  if (!named.empty()) add_like_tables(root, others, sheets);
  return read_sheets(root, sheets);
}

}  // namespace lockstep::classification
