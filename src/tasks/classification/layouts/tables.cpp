// The layout in which tables give each image's path and its labels.
#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/images/image_tables.h"
#include "tasks/classification/layouts/label_columns.h"

namespace lockstep::classification {
namespace {

TableRoot table_root(const Root& root) { return {root.path, root.files, root.request}; }

std::optional<size_t> first_column(const Table& table, const std::set<std::string>& plain_names) {
  const auto found = std::ranges::find_if(
      table.header, [&](const std::string& name) { return plain_names.contains(plain_spelling(name)); });
  return found == table.header.end() ? std::nullopt : std::optional<size_t>(found - table.header.begin());
}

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
  Sheet(const Root& root, const ImageTable& images) : images(images), views(images.table) {
    if (!root.request.labelled) return;

    std::set<size_t> taken = images.taken_columns();
    if (views.side) taken.insert(*views.side);
    if (views.view) taken.insert(*views.view);
    labels.emplace(images.table, taken, root);
  }

  const ImageTable& images;
  ViewColumns views;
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

    if (sheets.size() == 1 || split_in_path(sheet.images.file.name) != Split::kTest) {
      if (sheet.labels && !sheet.labels->blank_column().empty())
        throw InputError("{}: the column of labels, '{}', is blank in every row", sheet.images.table.name,
                         sheet.labels->blank_column());
      throw InputError("{}: cannot tell which columns are the labels; set data.label_columns to some of {}",
                       sheet.images.table.name, list_some(sheet.images.table.header, 12));
    }
    warn("{} has no labels, so it is no test split; `lockstep predict` takes it", sheet.images.table.name);
    return true;
  });
  LabelColumns::settle(labels, root.options);
}

void add_rows(const Root& root, const Sheet& sheet, std::vector<Entry>& entries,
              std::map<std::string, ClassTally>& classes) {
  const Table& table = sheet.images.table;
  const ImageFinder finder(table_root(root), sheet.images);
  if (const auto group = sheet.images.roles.group) root.listing.group_column = table.header[*group];

  int64_t other_views = 0;
  for (const TableRow& row : table.rows) {
    sheet.images.check(row);
    if (sheet.labels && !sheet.views.wanted(row, root.options.views, root.request.legacy)) {
      ++other_views;
      continue;
    }

    const auto [sample, image] = finder.find(row);
    Entry& entry = entries.emplace_back(Entry{sample, {image}});
    if (!sheet.labels) continue;
    sheet.labels->read(row, entry);
    ++classes.try_emplace(entry.sample.stratum, 0, sheet.images.place_of(row)).first->second.count;
  }

  if (other_views == std::ssize(table.rows))
    root.options.scope()["views"].refuse(fmt::format("no row of {} has one of these views; [] takes all", table.name));
  if (other_views > 0) warn("{}: leaving out {} not in data.views", table.name, counted(other_views, "row"));
}

std::vector<Entry> read_sheets(const Root& root, const std::list<ImageTable>& tables) {
  if (tables.empty()) return {};
  std::list<Sheet> sheets;
  for (const ImageTable& table : tables) sheets.emplace_back(root, table);
  if (root.request.labelled) settle_labels(root, sheets);

  std::vector<Entry> entries;
  std::map<std::string, ClassTally> classes;
  for (const Sheet& sheet : sheets) add_rows(root, sheet, entries, classes);
  if (!root.options.classes) refuse_stray_classes(classes);
  return entries;
}

}  // namespace

std::vector<Entry> read_tables(const Root& root) {
  const bool insisted = root.files.size() == 1 || root.options.format == "table";
  return read_sheets(root, find_image_tables(table_root(root), insisted));
}

std::vector<Entry> read_any_tables(const Root& root) {
  return read_sheets(root, find_any_image_tables(table_root(root)));
}

}  // namespace lockstep::classification
