// The `data` keys of the graph task.
#pragma once

#include "data/target_scaling.h"

namespace lockstep::graph {

/// How the features of nodes, or of edges, are laid out.
struct FeatureOptions : Section {
  using Section::Section;

  Auto<std::vector<int64_t>> sizes = automatic<std::vector<int64_t>>(
      "sizes", within(1, 4096), "How many values each column of labels has; OGB's numbers for molecules.");
  Auto<std::vector<int64_t>> lowest = automatic<std::vector<int64_t>>("lowest", {}, "The lowest value of each column.");
  Auto<int64_t> attributes = automatic<int64_t>("attributes", at_least(0), "Columns of real numbers.");
  Auto<bool> degrees = automatic<bool>("degrees", {}, "Whether degrees stand in for labels; if the data has none.");
  Auto<std::vector<int64_t>> seen = automatic<std::vector<int64_t>>(
      "seen", at_least(0), "The values that training met, numbered through all the columns. A record, not a choice.");
};

struct DataOptions : Section {
  using Section::Section;

  std::string format =
      option<std::string>("format", "auto", one_of({"auto", "table", "ogb", "tu"}),
                          "The layout of the graphs, if it is not to be recognised.", OnResume::kAllow);
  std::optional<std::string> smiles_column = optional<std::string>(
      "smiles_column", {}, "The column of SMILES, if its name does not say so.", OnResume::kAllow);
  Auto<std::vector<std::string>> targets = automatic<std::vector<std::string>>(
      "targets", {}, "The columns to predict; the only one that could be a target, or all if they hold yes and no.");
  Auto<std::string> target_type = automatic<std::string>("target_type", one_of({"binary", "multiclass", "regression"}),
                                                         "The kind of all the targets; told from their values.");
  Auto<std::vector<std::string>> classes = automatic<std::vector<std::string>>(
      "classes", {}, "The values of a multiclass target, or the negative and the positive one of a binary target.");
  std::vector<double> missing = option<std::vector<double>>(
      "missing", {}, {}, "Numbers that stand for a target that was not measured, such as -1.");
  TargetScaling scaling{scope()};
  Auto<std::string> chirality =
      automatic<std::string>("chirality", one_of({"configuration", "atom_order"}),
                             "What the model is told of a chiral atom: R or S; or, as in OGB's folders, a tag that "
                             "depends on how the SMILES is written.");
  FeatureOptions nodes{scope()["nodes"]}, edges{scope()["edges"]};
  Auto<std::string> rdkit = automatic<std::string>(
      "rdkit", {}, "The release of RDKit that read the training molecules, or none. A record, not a choice.");
};

}  // namespace lockstep::graph
