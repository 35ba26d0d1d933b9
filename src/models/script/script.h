// Loads and runs a user's own module. `lockstep.save_model` stores it as TorchScript, with a description in JSON beside
// the code.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <set>

#include "core/config/section.h"
#include "core/tensor_map.h"

namespace torch::jit {
struct Module;
}

namespace lockstep {

class Script {
 public:
  /// Problems with the file are reported at `place`, the key that names it.
  Script(fs::path path, Scope place);

  /// Returns the description that `save_model` stored. docs/formats.md lists its entries.
  [[nodiscard]] const Json& facts() const { return facts_; }
  [[nodiscard]] bool is(const char* role) const { return facts_.at("role") == role; }

  /// Throws an InputError that has the file's path and then the `problem`.
  [[noreturn]] void refuse(const std::string& problem) const;

  /// Registers the tensors of its state dict with `owner`, under their own names. The two then share those tensors.
  void lend_state(torch::nn::Module& owner) const;

  /// Keeps this batch norm's statistics as they are, in training too.
  void keep_in_eval(const std::string& norm) { stays_in_eval_.insert(norm); }

  /// Calls its `forward`. Its tensors that are not in the state dict are first moved to the device and type of `like`.
  c10::IValue run(std::vector<c10::IValue> inputs, const Tensor& like, bool training);

  /// Packs values into the named tuple that its `forward` takes.
  [[nodiscard]] c10::IValue as_argument(std::vector<c10::IValue> fields) const;

 private:
  void move_constants(const Tensor& like);
  void set_mode(bool training);

  fs::path path_;
  Scope place_;
  Json facts_;
  std::shared_ptr<torch::jit::Module> module_;
  std::set<std::string> state_;          // The names of the tensors in its state dict.
  std::set<std::string> stays_in_eval_;  // The names of the modules that never switch to training mode.

  // The last device, type and mode are remembered, so that `run` need not set them again.
  std::optional<std::pair<at::Device, at::ScalarType>> constants_at_;
  std::optional<bool> training_;
};

/// A config section whose `name` is the path of such a file.
struct ScriptFile : Section {
  using Section::Section;

  /// Returns nothing if the section's `name` is not such a path.
  static std::optional<ScriptFile> named_in(const Scope& section);

  /// Refuses a file that has none of these roles, or is not the one that the run began with.
  std::shared_ptr<Script> open(const std::vector<std::string>& roles);

  Auto<std::string> fingerprint = automatic<std::string>(
      "fingerprint", {}, "Of the file's code, shapes and constants, but not its weights. A record, not a choice.");
};

}  // namespace lockstep
