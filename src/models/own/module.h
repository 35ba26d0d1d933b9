// A user's own module, from a file that `lockstep.save_model` or `lockstep.fit` wrote.
#pragma once

#include <torch/nn/module.h>

#include <memory>

#include "core/config/section.h"
#include "optim/optimizer.h"
#include "program/program.h"

namespace lockstep {

class OwnModule {
 public:
  /// Opens a file of any format. Problems with it are reported at `place`, the key that names it.
  static std::shared_ptr<OwnModule> open(const fs::path& path, const Scope& place);

  OwnModule(const OwnModule&) = delete;
  OwnModule& operator=(const OwnModule&) = delete;
  virtual ~OwnModule() = default;

  /// The description that was stored with it. docs/formats.md lists its entries.
  [[nodiscard]] virtual const Json& facts() const = 0;
  [[nodiscard]] bool is(const char* role) const { return facts().at("role") == role; }

  /// Whether the parameter with this name is an embedding or the last layer's weight.
  [[nodiscard]] ParameterRole role_of(const std::string& name) const;

  /// Throws an InputError that has the file's path and then the `problem`.
  [[noreturn]] void refuse(const std::string& problem) const { place_.refuse(path_.string() + " " + problem); }

  /// Registers the tensors of its state dict with `owner`, under their own names. The two then share those tensors.
  virtual void lend_state(torch::nn::Module& owner) const = 0;

  /// Keeps this batch norm's statistics as they are, in training too.
  virtual void keep_in_eval(const std::string& norm) = 0;

  /// Calls it, on the device and in the precision of the first input. A graph network takes the fields of a
  /// `lockstep.GraphBatch`, with the number of graphs as the length of the last.
  virtual std::vector<Tensor> run(const std::vector<Tensor>& inputs, bool training) = 0;

 protected:
  OwnModule(fs::path path, Scope place) : path_(std::move(path)), place_(std::move(place)) {}

  /// Registers a tensor under a dotted name, as `lend_state` does.
  static void lend(torch::nn::Module& owner, const std::string& name, const Tensor& tensor, bool is_parameter);

 private:
  fs::path path_;
  Scope place_;
};

/// A module that `torch.export` made into a program.
class ExportedModule : public OwnModule {
 public:
  ExportedModule(fs::path path, Scope place, program::Program exported)
      : OwnModule(std::move(path), std::move(place)), program_(std::move(exported)) {}

  [[nodiscard]] const Json& facts() const override { return program_.facts(); }
  void lend_state(torch::nn::Module& owner) const override;
  void keep_in_eval(const std::string& norm) override { program_.keep_in_eval(norm); }
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, bool training) override;

  [[nodiscard]] program::Program& program() { return program_; }

 private:
  program::Program program_;
};

/// Opens a file of format 1, which holds TorchScript.
std::shared_ptr<OwnModule> open_torchscript(const fs::path& path, const Scope& place);

/// A config section whose `name` is the path of a module's file.
struct ModuleFile : Section {
  using Section::Section;

  /// Returns nothing if the section's `name` is not such a path.
  static std::optional<ModuleFile> named_in(const Scope& section);

  /// Refuses a file that has none of these roles, or is not the one that the run began with.
  std::shared_ptr<OwnModule> open(const std::vector<std::string>& roles);

  Auto<std::string> fingerprint = automatic<std::string>(
      "fingerprint", {}, "Of the file's code, shapes and constants, but not its weights. A record, not a choice.");
};

/// A config section's record of the tensors that its module has under several names, as a language model may have its
/// embedding. A weights file holds each tensor once, and `lockstep export` adds the other names from this record.
struct TiedWeights : Section {
  using Section::Section;

  void record(const OwnModule& module);

  Auto<std::vector<std::string>> tied = automatic<std::vector<std::string>>(
      "tied", {}, "Each further name of a tied weight, as NAME=FIRST_NAME. A record, not a choice.", OnResume::kAllow);
};

}  // namespace lockstep
