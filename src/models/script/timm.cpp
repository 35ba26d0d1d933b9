// `timm: NAME`. Python scripts the model once, into the cache.
#include "core/cache.h"
#include "core/child.h"
#include "core/console.h"
#include "core/hash.h"
#include "models/script/own_backbone.h"

namespace lockstep {
namespace {

/// timm would take a name with a colon for a place to fetch a model from.
Rule timm_name() {
  return {"a name such as vit_small_patch16_224", [](const Json& name) {
            return std::ranges::all_of(name.get<std::string>(),
                                       [](char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; });
          }};
}

struct TimmConfig : BackboneConfig {
  explicit TimmConfig(const Scope& scope) : BackboneConfig(scope, "") {}

  [[nodiscard]] std::string usual_weights() const override {
    return name.find('.') != std::string::npos ? "timm/" + name
                                               : read_file(made({{"name", name}, {"role", "weights"}}));
  }

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    Json recipe = {{"name", name}, {"role", plan.classes > 0 ? "classifier" : "backbone"}};
    if (plan.classes > 0)
      recipe.update({{"classes", plan.classes}, {"dropout", plan.dropout}, {"size", plan.sizes[0]}});
    recipe["seed"] = at::randint(INT32_MAX, {}, at::kLong).item<int64_t>();
    std::shared_ptr<Script> script;
    if (file && fs::exists(*file)) script = std::make_shared<Script>(*file, scope()["timm"]);
    if (!script || script->facts().value("recipe", Json()) != recipe) {
      file.replace(made(recipe));
      script = std::make_shared<Script>(*file, scope()["timm"]);
    }
    return own_backbone(std::move(script), plan);
  }

  [[nodiscard]] fs::path made(const Json& recipe) const {
    return fs::absolute(cached("timm-" + to_hex(hash_bytes(to_text(recipe))), [&](const fs::path& path) {
      constexpr double kPatience = 3600;
      if (recipe.at("role") != "weights") say("timm    scripting and checking {}, once", name);
      std::vector<std::string> words = Child::python("own.from_timm");
      words.insert(words.end(), {to_text(recipe), path.string()});
      Child python(words);
      const auto cause = python.receive(kPatience);
      if (python.wait(kPatience) != 0) scope()["timm"].refuse(cause.value_or("Python could not script it"));
    }));
  }

  std::string name = required<std::string>("timm", timm_name(), "A model of the timm package, in place of `name`.");
  Auto<fs::path> file =
      automatic<fs::path>("file", {}, "Where its TorchScript is. A record, not a choice.", OnResume::kAllow);
};

}  // namespace

Kind<BackboneConfig> backbone_from_timm() { return Kind<BackboneConfig>::of<TimmConfig>("timm"); }

}  // namespace lockstep
