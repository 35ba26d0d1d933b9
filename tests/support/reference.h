// Reference values from other implementations. They lie outside the repository.
#pragma once

#include <gtest/gtest.h>

#include "core/files.h"
#include "core/json.h"
#include "formats/safetensors.h"

namespace lockstep {

class Reference : public ::testing::Test {
 protected:
  explicit Reference(const char* task) : folder(fs::path("../shared/oracles") / task) {}
  void SetUp() override {
    if (!fs::exists(folder)) GTEST_SKIP() << folder << " is absent";
  }

  [[nodiscard]] Json read(const char* name) const { return Json::parse(read_file(folder / name)); }

  /// The tensors of a file whose names begin with `prefix`, without it.
  [[nodiscard]] TensorMap load(const std::string& name, const std::string& prefix = "") const {
    TensorMap found;
    for (const auto& [key, tensor] : read_safetensors(folder / (name + ".safetensors")).tensors) {
      if (key.starts_with(prefix)) found[key.substr(prefix.size())] = tensor;
    }
    return found;
  }

  fs::path folder;
};

class GraphReference : public Reference {
 protected:
  GraphReference() : Reference("graphs") {}
};

/// Nested lists as float64, with NaN for null.
inline Tensor tensor_of(const Json& values) {
  if (!values.is_array()) return at::scalar_tensor(values.is_null() ? NAN : values.get<double>(), at::kDouble);
  std::vector<Tensor> rows(values.size());
  std::ranges::transform(values, rows.begin(), tensor_of);
  return rows.empty() ? at::empty(0, at::kDouble) : at::stack(rows);
}

}  // namespace lockstep
