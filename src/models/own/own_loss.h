// A loss that the user has written in PyTorch, and saved with `lockstep.save_model`.
#pragma once

#include "models/own/module.h"

namespace lockstep {

/// A user's loss, which stands in for one of PyTorch's with `reduction="none"`.
class OwnLoss {
 public:
  /// `section` is the config's `loss`.
  explicit OwnLoss(const Scope& section) : file_(ModuleFile::named_in(section)) {}

  explicit operator bool() const { return file_.has_value(); }

  /// Opens the file, if there is one, and tries it on `channels` outputs a sample. With `labels`, the targets are the
  /// numbers of classes, and otherwise like the outputs. With `pixels`, both have two more axes.
  void open(int64_t channels, bool labels, bool pixels = false);

  /// A loss for each of the `targets`.
  Tensor operator()(const Tensor& outputs, const Tensor& targets) const;

 private:
  std::optional<ModuleFile> file_;
  std::shared_ptr<OwnModule> module_;
};

}  // namespace lockstep
