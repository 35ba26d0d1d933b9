// The columns of predictions.csv that come from a head's outputs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep {

struct ResultColumn {
  std::string name;
  std::function<std::string(int64_t row)> cell;
};

using ResultColumns = std::vector<ResultColumn>;

/// A column for each of `names`, from the rows' "output". For an ensemble, each is followed by its deviation, NAME_std.
ResultColumns output_columns(const std::vector<std::string>& names, const TensorMap& rows, int digits);

/// The columns p_CLASS, and for an ensemble then the columns p_CLASS_std.
ResultColumns probability_columns(const std::vector<std::string>& classes, const TensorMap& rows);

/// The true values [samples, targets] with all their digits, under these `names`. One that is not known is left blank.
ResultColumns truth_columns(const std::vector<std::string>& names, const Tensor& truth);

/// Each of `names` between a prefix and a suffix.
std::vector<std::string> affixed(const std::string& prefix, const std::vector<std::string>& names,
                                 const std::string& suffix = {});

}  // namespace lockstep
