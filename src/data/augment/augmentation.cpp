#include "data/augment/augmentation.h"

#include <algorithm>

namespace lockstep {

Augmentation::Augmentation(const Scope& root, AugmentSteps kinds, const char* doc)
    : list_(root["augment"]), kinds_(std::move(kinds)) {
  list_.declare({.type = "a list", .schema = {{"type", "array"}}, .default_text = "auto", .doc = doc});
  list_ = list_.or_automatic();
  read_steps();
}

void Augmentation::settle(const Json& default_steps) {
  if (list_.given().kind != Value::Kind::kNull) return;
  list_ = list_.or_automatic(to_value(default_steps, "the default"));
  read_steps();
}

void Augmentation::read_steps() {
  steps_.clear();
  for (const Scope& item : list_.items()) {
    const std::string name = read_kind_name(item, "name", names_of(kinds_), /*default_name=*/"", "The step.");
    Listed next{name, read_as(item, item["name"], kinds_, name)};
    if (!next.step) continue;

    check_place_of(next, item);
    steps_.push_back(std::move(next));
  }
}

void Augmentation::check_place_of(const Listed& next, const Scope& item) const {
  using enum AugmentStep::Stage;
  const AugmentStep::Stage stage = next.step->stage;
  if (stage == kZoom && has(kShift)) item.complain("random_resized_crop must come before padded_crop");
  if (stage < kPixels && has(kPixels)) item.complain("crops and flips must come before the steps that change pixels");
  if (stage < kBatch && has(kBatch)) item.complain("mixup and cutmix must come last");
  if (!next.step->may_repeat && has(next.name)) item.complain("this step is listed twice");
}

void Augmentation::require_only(const AugmentSteps& kinds, const std::string& problem) const {
  for (const auto& [name, step] : steps_) {
    if (std::ranges::count(kinds, name, &Kind<AugmentStep>::name) == 0) step->scope().refuse(problem);
  }
}

bool Augmentation::has(const std::string& name) const { return std::ranges::count(steps_, name, &Listed::name) > 0; }

bool Augmentation::has(AugmentStep::Stage stage) const {
  return std::ranges::any_of(steps_, [&](const Listed& listed) { return listed.step->stage == stage; });
}

WarpSettings Augmentation::warp_settings() const {
  WarpSettings settings;
  for (const Listed& listed : steps_) listed.step->add_settings(settings);
  return settings;
}

std::set<Touch> Augmentation::touches() const {
  std::set<Touch> all;
  for (const Listed& listed : steps_) all.merge(listed.step->touches());
  return all;
}

View Augmentation::draw(View view, int64_t seed, int64_t position) const {
  for (int64_t i = 0; i < std::ssize(steps_); ++i) {
    const AugmentStep& step = *steps_[i].step;
    if (step.stage == AugmentStep::Stage::kBatch) continue;

    Random random(seed, Purpose::kAugment, {position, i});
    step.draw(view, random);
  }
  return view;
}

Mix Augmentation::draw_mix(Canvas canvas, int64_t seed, int64_t position) const {
  const auto mixes = [](const Listed& listed) { return listed.step->stage == AugmentStep::Stage::kBatch; };
  const auto first = std::ranges::find_if(steps_, mixes);  // They come last.

  Random random(seed, Purpose::kMix, {position});
  const Listed& picked = first[random.below(steps_.end() - first)];
  View view{.canvas = canvas};
  picked.step->draw(view, random);
  return view.mix;
}

}  // namespace lockstep
