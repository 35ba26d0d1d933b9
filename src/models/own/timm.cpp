// The backbone that `timm: NAME` chooses. A Python process exports the model once and leaves it in the cache, and from
// there it runs like any user's module.
#include "core/cache.h"
#include "core/child.h"
#include "core/console.h"
#include "core/hash.h"
#include "models/own/own_backbone.h"

namespace lockstep {
namespace {

/// Allows only plain names. timm would take one with a colon for a place to fetch a model from.
Rule timm_name() {
  const auto is_allowed = [](char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; };
  return {"a name such as vit_small_patch16_224",
          [is_allowed](const Json& name) { return std::ranges::all_of(name.get<std::string>(), is_allowed); }};
}

struct TimmConfig : BackboneConfig {
  explicit TimmConfig(const Scope& scope) : BackboneConfig(scope, "") {}

  [[nodiscard]] std::string default_weights() const override {
    // The part of a name after the dot chooses the weights. Without one, timm is asked for its default.
    if (name.find('.') != std::string::npos) return "timm/" + name;
    return read_file(cached_file_for({{"name", name}, {"role", "weights"}}));
  }

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    Json recipe = {{"name", name}, {"role", plan.classes > 0 ? "classifier" : "backbone"}};
    if (plan.classes > 0) {
      recipe.update({{"classes", plan.classes}, {"dropout", plan.dropout}, {"size", plan.sizes[0]}});
    }
    if (plan.channels != 3) recipe["channels"] = plan.channels;
    recipe["seed"] = at::randint(INT32_MAX, {}, at::kLong).item<int64_t>();

    // The file that the config records is used again if it was made from the same recipe.
    std::shared_ptr<OwnModule> module;
    if (file && fs::exists(*file)) module = OwnModule::open(*file, scope()["timm"]);
    if (!module || module->facts().value("recipe", Json()) != recipe) {
      if (plan.sizes.size() > 1) recipe["other_sizes"] = std::vector(plan.sizes.begin() + 1, plan.sizes.end());
      file.replace(cached_file_for(recipe));
      module = OwnModule::open(*file, scope()["timm"]);
    }

    weights.record(*module);
    return own_backbone(std::move(module), plan);
  }

  /// Returns the path of what Python makes from a recipe. Python runs only if that is not in the cache yet.
  [[nodiscard]] fs::path cached_file_for(const Json& recipe) const {
    const std::string key = fmt::format("timm-{}-{}", program::kModuleFormat, to_hex(hash_bytes(to_text(recipe))));
    return fs::absolute(cached(key, [&](const fs::path& path) { make_with_python(recipe, path); }));
  }

  void make_with_python(const Json& recipe, const fs::path& path) const {
    constexpr double kTimeoutSeconds = 3600;
    if (recipe.at("role") != "weights") say("timm    exporting and checking {}, once", name);

    std::vector<std::string> words = Child::python("own.from_timm");
    words.insert(words.end(), {to_text(recipe), path.string()});
    Child python(words);

    const auto cause = python.receive(kTimeoutSeconds);
    if (python.wait(kTimeoutSeconds) != 0) scope()["timm"].refuse(cause.value_or("Python could not export it"));
  }

  std::string name = required<std::string>("timm", timm_name(), "A model of the timm package, in place of `name`.");
  Auto<fs::path> file =
      automatic<fs::path>("file", {}, "Where its exported program is. A record, not a choice.", OnResume::kAllow);
  TiedWeights weights{scope()};
};

}  // namespace

Kind<BackboneConfig> backbone_from_timm() { return Kind<BackboneConfig>::of<TimmConfig>("timm"); }

}  // namespace lockstep
