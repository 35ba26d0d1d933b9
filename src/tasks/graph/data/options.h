// The `data` keys of the graph task.
#pragma once

#include "core/config/section.h"

namespace lockstep::graph {

/// How the features of nodes, or of edges, are laid out.
struct FeatureOptions : Section {
  using Section::Section;

  Auto<std::vector<int64_t>> sizes = automatic<std::vector<int64_t>>(
      "sizes", within(1, 4096), "How many values each column of labels has; OGB's numbers for molecules.");
  Auto<std::vector<int64_t>> lowest = automatic<std::vector<int64_t>>("lowest", {}, "The lowest value of each column.");
  Auto<int64_t> attributes = automatic<int64_t>("attributes", at_least(0), "Columns of real numbers.");
  Auto<bool> degrees = automatic<bool>("degrees", {}, "Whether degrees stand in for labels; if the data has none.");
};

struct DataOptions : Section {
  using Section::Section;

  std::string format =
      option<std::string>("format", "auto", one_of({"auto", "table", "ogb", "tu"}),
                          "The layout of the graphs, if it is not to be recognised.", OnResume::kAllow);
  std::optional<std::string> smiles_column = optional<std::string>(
      "smiles_column", {}, "The column of SMILES, if its name does not say so.", OnResume::kAllow);
  std::optional<std::string> split_column = optional<std::string>(
      "split_column", {}, "The column that says train, val or test, if it is not called split.", OnResume::kAllow);
  Auto<std::vector<std::string>> targets = automatic<std::vector<std::string>>(
      "targets", {}, "The columns to predict; all that hold numbers or yes and no, apart from identifiers.");
  Auto<std::string> target_type = automatic<std::string>("target_type", one_of({"binary", "multiclass", "regression"}),
                                                         "The kind of all the targets; told from their values.");
  Auto<std::vector<std::string>> classes = automatic<std::vector<std::string>>(
      "classes", {}, "The values of a multiclass target, or the negative and the positive one of a binary target.");
  Auto<std::vector<double>> target_mean = automatic<std::vector<double>>(
      "target_mean", {}, "Subtracted from each regression target for training; measured on the training split.");
  Auto<std::vector<double>> target_std =
      automatic<std::vector<double>>("target_std", above(0), "What each is then divided by; measured likewise.");
  FeatureOptions nodes{scope()["nodes"]}, edges{scope()["edges"]};
  Auto<std::string> rdkit = automatic<std::string>(
      "rdkit", {}, "The release of RDKit that read the training molecules, or none. A record, not a choice.");
};

}  // namespace lockstep::graph
