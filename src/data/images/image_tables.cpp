#include "data/images/image_tables.h"

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/split_names.h"
#include "formats/archive.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

/// How well the name of a column fits one of paths; 0 for not at all.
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

/// Other tables, such as one of credits, may lie beside class folders.
bool is_named_for_labels(const File& file) {
  const std::string name = fs::path(file.name).filename();
  const std::vector<std::string> words = words_in_name(name);
  return split_in_name(name) || std::ranges::count(words, "labels") > 0;
}

/// A competition's example of an answer looks like a table of labels.
bool is_submission(const File& file) { return lowercase(file.name).find("submission") != std::string::npos; }

[[noreturn]] void refuse_table_without_paths(const Table& table) {
  throw InputError("{} has no column of images; call it 'path'. It has {}", table.name, list_some(table.header, 8));
}

/// Adds the tables among `others` that have the same columns as the first of `tables`, and list images that none of
/// those has.
void add_like_tables(const TableRoot& root, const std::vector<const File*>& others, std::list<ImageTable>& tables) {
  if (tables.empty() || others.empty() || root.request.legacy) return;
  std::set<std::string> listed;
  for (const ImageTable& known : tables) {
    for (const TableRow& row : known.table.rows) listed.insert(row.cells[known.path_column]);
  }

  const ImageTable& first = tables.front();
  for (const File* file : others) {
    Table table;
    try {
      table = read_table(*file, loose_path_fit);
    } catch (const InputError&) {
      continue;  // It is not like the first, which could be read.
    }
    const auto is_new = [&](const TableRow& row) { return !listed.contains(row.cells[first.path_column]); };
    if (table.header == first.table.header && std::ranges::any_of(table.rows, is_new))
      tables.emplace_back(root, *file, std::move(table));
  }
}

/// If all tables lie in one folder, its name says nothing about any one of them.
void name_splits_after_tables(std::list<ImageTable>& tables) {
  std::set<fs::path> folders;
  for (const ImageTable& table : tables) folders.insert(fs::path(table.file.name).parent_path());

  for (ImageTable& table : tables) {
    const fs::path name = table.file.name;
    table.split = split_in_path(folders.size() == 1 ? name.filename() : name);
  }
}

/// Lists the files that are named like images, and warns of the others.
Listing list_bare_images(const TableRoot& root, ImageSet& images) {
  Listing listing;
  std::vector<std::string> others;
  for (const File& file : root.files) {
    if (file.is_image) {
      listing.samples.push_back({file.name});
      images.add({file});
    } else {
      others.push_back(file.name);
    }
  }

  if (listing.samples.empty()) throw InputError("no images found in {}", root.path.string());
  if (!others.empty()) {
    warn("{}: ignoring {} not named like an image: {}", root.path.string(), counted(std::ssize(others), "file"),
         list_some(others, 3));
  }
  return listing;
}

}  // namespace

ImageTable::ImageTable(const TableRoot& root, const File& file, Table contents)
    : file(file),
      table(std::move(contents)),
      path_column(std::ranges::max_element(table.header, {}, loose_path_fit) - table.header.begin()),
      roles(table, root.request, /*may_be_pattern=*/true) {}

std::set<size_t> ImageTable::taken_columns() const {
  std::set<size_t> taken{path_column};
  if (roles.split) taken.insert(*roles.split);
  if (roles.group) taken.insert(*roles.group);
  return taken;
}

std::string ImageTable::place_of(const TableRow& row) const { return fmt::format("{}:{}", table.name, row.line); }

void ImageTable::check(const TableRow& row) const {
  if (row.cells.size() > table.header.size())
    throw InputError("{}: it has more cells than the header; quote any that hold a separator", place_of(row));
  if (row.cells[path_column].empty()) throw InputError("{}: '{}' is empty", place_of(row), table.header[path_column]);
}

std::list<ImageTable> find_image_tables(const TableRoot& root, bool insisted) {
  if (!root.request.labelled && !insisted) return {};  // In a folder, `predict` takes the images themselves.
  int64_t top = INT64_MAX;
  for (const File& file : root.files) top = std::min<int64_t>(top, std::ranges::count(file.name, '/'));

  const HeaderTest fit = insisted ? loose_path_fit : path_fit;
  std::list<ImageTable> tables;
  std::vector<const File*> others;
  for (const File& file : root.files) {
    if (std::ranges::count(file.name, '/') > top || table_words(file).empty()) continue;
    if (!insisted && !is_named_for_labels(file)) {
      if (!is_submission(file)) others.push_back(&file);
      continue;
    }

    Table table = read_table(file, fit);
    if (std::ranges::any_of(table.header, fit)) {
      tables.emplace_back(root, file, std::move(table));
    } else if (insisted || !tables.empty()) {
      refuse_table_without_paths(table);
    }
  }

  add_like_tables(root, others, tables);
  name_splits_after_tables(tables);
  return tables;
}

std::list<ImageTable> find_any_image_tables(const TableRoot& root) {
  std::vector<const File*> named;
  std::vector<const File*> others;
  for (const File& file : root.files) {
    if (table_words(file).empty() || is_submission(file)) continue;
    (is_named_for_labels(file) ? named : others).push_back(&file);
  }

  std::list<ImageTable> tables;
  for (const File* file : named.empty() ? others : named) {
    Table table = read_table(*file, loose_path_fit);
    if (std::ranges::none_of(table.header, loose_path_fit)) refuse_table_without_paths(table);
    tables.emplace_back(root, *file, std::move(table));
  }

  if (!named.empty()) add_like_tables(root, others, tables);
  name_splits_after_tables(tables);
  return tables;
}

ImageFinder::ImageFinder(const TableRoot& root, const ImageTable& table)
    : root_(root), table_(table), base_(root.path), folder_(fs::path(table.file.name).parent_path()) {
  const bool is_on_disk = table.file.offset == 0 && !is_archive(root.path);
  if (is_on_disk && !fs::is_directory(root.path)) base_ = root.path.parent_path();

  constexpr size_t kRowsTried = 20;
  const std::vector<TableRow>& rows = table.table.rows;
  int64_t most = 0;
  for (const Rule& rule : rules_to_try()) {
    const auto is_found = [&](const TableRow& row) { return file_of(row, rule).size > 0; };
    const int64_t found = std::ranges::count_if(rows | std::views::take(kRowsTried), is_found);
    if (found <= most) continue;
    most = found;
    rule_ = rule;
  }

  if (most == 0) {
    throw InputError("{}: there is no image '{}' beside the table, under images/ or in the folder above",
                     table.place_of(rows[0]), rows[0].cells[table.path_column]);
  }
}

std::vector<ImageFinder::Rule> ImageFinder::rules_to_try() const {
  const std::string stem = fs::path(table_.file.name).stem().string();
  const Split split = split_in_name(stem).value_or(Split::kTrain);
  std::vector<std::string> folders{"images/", stem + "/"};
  std::ranges::copy(folders_of_split(split), std::back_inserter(folders));
  folders.push_back(fmt::format("{}/", name_of(split)));  // If only the table was named, no folder has been listed.

  std::vector<Rule> rules;
  for (const char* ending : {"", ".jpg", ".png", ".jpeg", ".tif", ".tiff", ".dcm", ".npy"}) {
    rules.push_back({.ending = ending});
    rules.push_back({.without_first_folder = true, .ending = ending});
    for (const std::string& folder : folders) rules.push_back({.prefix = folder, .ending = ending});
  }
  return rules;
}

/// The folders of images below the table that are named for this split, such as `train/` or `train_images/`.
std::vector<std::string> ImageFinder::folders_of_split(Split split) const {
  constexpr size_t kMostFolders = 8;
  std::set<fs::path> folders;
  for (const File& file : root_.files) {
    if (file.is_image) folders.insert(fs::path(file.name).parent_path());
  }

  std::vector<std::string> named;
  for (const fs::path& folder : folders) {
    const fs::path below = folder_.empty() ? folder : folder.lexically_relative(folder_);
    if (split_in_path(below) == split) named.push_back(below.string() + "/");
  }
  return named.size() > kMostFolders ? std::vector<std::string>{} : named;
}

File ImageFinder::file_of(const TableRow& row, const Rule& rule) const {
  std::string path = row.cells[table_.path_column];
  std::ranges::replace(path, '\\', '/');
  if (rule.without_first_folder) path.erase(0, path.find('/') + 1);
  const std::string name = (folder_ / (rule.prefix + path + rule.ending)).lexically_normal().string();

  const auto listed = std::ranges::lower_bound(root_.files, name, {}, &File::name);
  if (listed != root_.files.end() && listed->name == name) return *listed;

  const fs::path place = base_ / name;
  std::error_code absent;
  return fs::is_regular_file(place, absent) ? File::on_disk(place, name) : File{name, place};
}

ImageFinder::Found ImageFinder::find(const TableRow& row) const {
  const File image = file_of(row, rule_);
  Sample sample{.name = image.name, .split = table_.split};

  const TableRoles& roles = table_.roles;
  if (const auto own = naming(table_.place_of(row), [&] { return roles.split_of(row); })) sample.split = own;
  if (roles.group) sample.group = row.cells[*roles.group];
  return {sample, image};
}

Listing list_images_with_numbers(const fs::path& path, const DataRequest& request, ImageSet& images,
                                 NumberTargets& targets) {
  const std::vector<File> files = list_files(path);
  const TableRoot root{path, files, request};
  std::list<ImageTable> tables = find_image_tables(root, /*insisted=*/files.size() == 1);
  if (tables.empty() && !request.labelled) return list_bare_images(root, images);

  if (tables.empty()) tables = find_any_image_tables(root);
  if (tables.empty())
    throw InputError("{} holds no table; it needs a CSV file with a column 'path' and the values to predict",
                     path.string());

  // The first table decides what the targets are, so that must be the one to train on.
  tables.sort([](const ImageTable& a, const ImageTable& b) { return a.split < b.split; });

  Listing listing;
  for (const ImageTable& table : tables) {
    // Competitions give a test table without its answers.
    const bool may_lack_answers = request.labelled && table.split == Split::kTest && !listing.samples.empty();
    if (may_lack_answers && !targets.has_values_in(table.table)) {
      warn("{} has no labels, so it is no test split; `lockstep predict` takes it", table.table.name);
      continue;
    }

    if (table.roles.group) listing.group_column = table.table.header[*table.roles.group];
    const ImageFinder finder(root, table);
    for (const TableRow& row : table.table.rows) {
      table.check(row);
      const auto [sample, image] = finder.find(row);
      listing.samples.push_back(sample);
      images.add({image});
    }
    if (request.labelled) targets.add(table.table, table.taken_columns(), listing.unread);
  }
  return listing;
}

}  // namespace lockstep
