// The data of a custom task: arrays with a row for each sample, read where they lie.
#pragma once

#include "data/data_request.h"
#include "tasks/custom/array_blocks.h"
#include "tasks/custom/task_program.h"

namespace lockstep::custom {

class ArraySet : public Dataset {
 public:
  ArraySet(std::shared_ptr<const TaskProgram> program, const DataRequest& request);

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& /*splits*/, const SampleIds& /*offered*/) override {}

  [[nodiscard]] Json describe() const override;
  [[nodiscard]] Json totals(const SampleIds& /*ids*/) const override { return Json::object(); }
  [[nodiscard]] std::string summary() const override;

  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override { return loaded; }

 private:
  /// The arrays of one block, in the order of `fields_`.
  struct Rows {
    int64_t first_id;
    std::vector<Tensor> arrays;
  };

  [[nodiscard]] std::vector<Tensor> checked_arrays(const Block& block) const;
  [[nodiscard]] const Rows& rows_of(int64_t id) const;
  [[nodiscard]] std::string_view bytes_of_row(int64_t id, size_t field) const;
  [[nodiscard]] int64_t samples_to_read_at_once() const;

  /// Runs the program on one sample, and says what goes wrong; empty if nothing does.
  [[nodiscard]] std::string try_sample(int64_t id) const;

  std::shared_ptr<const TaskProgram> program_;
  DataRequest request_;
  std::vector<program::Input> fields_;  // Those that this data must have.
  std::vector<Rows> blocks_;
  int64_t count_ = 0;
};

}  // namespace lockstep::custom
