// Tables with a row per image, such as labels.csv. This file finds such tables and the images that they name. What the
// other columns mean is left to the task.
#pragma once

#include <list>
#include <set>

#include "data/images/image_set.h"
#include "data/number_targets.h"
#include "data/table_roles.h"

namespace lockstep {

/// One of the paths of the data, and the files under it.
struct TableRoot {
  const fs::path& path;
  const std::vector<File>& files;
  const DataRequest& request;
};

struct ImageTable {
  ImageTable(const TableRoot& root, const File& file, Table contents);

  /// The columns of the images, the split and the groups.
  [[nodiscard]] std::set<size_t> taken_columns() const;

  /// The table's name and the row's line, for messages.
  [[nodiscard]] std::string place_of(const TableRow& row) const;

  /// Refuses a row that is too long, or names no image.
  void check(const TableRow& row) const;

  const File& file;
  Table table;
  size_t path_column;
  TableRoles roles;
  std::optional<Split> split;  ///< What the name of its file or folder says, as that of train.csv does.
};

/// The tables at the top of the root that are named for labels or for a split. If the user has `insisted` that the data
/// is a table, any name will do, and a bare identifier will do for a path.
std::list<ImageTable> find_image_tables(const TableRoot& root, bool insisted);

/// For data that has no other layout: the tables anywhere under the root, with images that may be named by identifiers.
std::list<ImageTable> find_any_image_tables(const TableRoot& root);

/// Finds the images of one table. Paths are written in many ways, so it takes the one rule that finds most of the
/// images in the first rows, and applies that to all.
class ImageFinder {
 public:
  ImageFinder(const TableRoot& root, const ImageTable& table);

  struct Found {
    Sample sample;  ///< With its name, split and group.
    File image;     ///< If it is missing, that shows when it is read.
  };

  [[nodiscard]] Found find(const TableRow& row) const;

 private:
  struct Rule {
    std::string prefix;
    bool without_first_folder = false;  ///< CheXpert's paths start with the name of the set's own folder.
    std::string ending;
  };

  [[nodiscard]] std::vector<Rule> rules_to_try() const;
  [[nodiscard]] std::vector<std::string> folders_of_split(Split split) const;
  [[nodiscard]] File file_of(const TableRow& row, const Rule& rule) const;

  TableRoot root_;
  const ImageTable& table_;
  fs::path base_;    // What the names of the root's files are relative to.
  fs::path folder_;  // The table's, within the root.
  Rule rule_;
};

/// `Dataset::list` for tables of images and numbers. It adds each row's image to `images`, and its numbers to
/// `targets`. Data that is not labelled may also be bare images.
Listing list_images_with_numbers(const fs::path& path, const DataRequest& request, ImageSet& images,
                                 NumberTargets& targets);

}  // namespace lockstep
