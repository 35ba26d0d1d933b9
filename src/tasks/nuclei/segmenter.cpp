#include "tasks/nuclei/segmenter.h"

#include "core/console.h"
#include "core/threads.h"
#include "tasks/nuclei/predict/input_set.h"
#include "tasks/nuclei/scoring/metrics.h"

namespace lockstep::nuclei {
namespace {

Tensor softmax_of(const Tensor& output) {
  const Tensor last = output.permute({0, 2, 3, 1}).to(at::kFloat);
  return at::cat(
      {last.slice(3, kVectorChannels, kInstanceChannels).softmax(3), last.slice(3, kInstanceChannels).softmax(3)}, 3);
}

}  // namespace

Segmenter::Segmenter(Config& config)
    : config_(config),
      network_(config.model, std::ssize(*config.data.classes)),
      loss_(config.loss, std::ssize(*config.data.classes)),
      stains_(config.device) {
  const PostprocessConfig& given = config.postprocess;
  recipe_ = {given.foreground ? *given.foreground : recipe_.foreground,
             given.marker ? *given.marker : recipe_.marker,
             given.min_area,
             given.max_area,
             given.max_hole,
             given.diagonal ? 8 : 4,
             given.vote == "majority"};
}

Tensor Segmenter::forward(const Tensor& images) const {
  return network_.forward(config_.data.normalise(images.to(loss_.prior().scalar_type())));
}

Tensor Segmenter::loss(const TensorMap& batch, const Tensor& counts) {
  loss_.observe(counts);
  return loss_.normalise(loss_.sum(forward(batch.at("images")), batch).sum(0), counts);
}

Tensor Segmenter::probabilities(const Tensor& images, const std::vector<const Segmenter*>& members,
                                const Tensor& plain) const {
  const auto mean_output = [&](const Tensor& input) {
    Tensor total = members[0]->forward(input);
    for (const Segmenter* member : std::span(members).subspan(1)) total = total + member->forward(input);
    return total / std::ssize(members);
  };
  if (views_ == 0) return softmax_of(plain.defined() ? plain : mean_output(images)).cpu();
  Tensor total;
  for (int64_t view = 0; view < views_; ++view) {  // The square's eight symmetries in turn.
    Random random(config_.seed, Purpose::kView, {view});
    const auto numbers = draw_stains(random);
    const auto stains = at::tensor(at::ArrayRef<float>(numbers)).to(images.device()).split(3);
    const auto mirror = [&](const Tensor& x) { return view % 2 == 1 ? x.flip(3) : x; };
    const Tensor input =
        mirror(stains_(images.to(at::kFloat), stains[0], stains[1])).rot90(view / 2 + view % 2 * 2, {2, 3});
    const Tensor one = softmax_of(mirror(mean_output(input).rot90(-(view / 2 + view % 2 * 2), {2, 3})));
    total = view == 0 ? one : total + one;
  }
  return (total / views_).cpu();
}

TensorMap Segmenter::evaluate(const TensorMap& batch, bool predictions) {
  const Tensor output = forward(batch.at("images")), all = probabilities(batch.at("images"), {this}, output);
  const Tensor ids = batch.at("ids").cpu(), classes = batch.at("classes").cpu();
  const std::vector<Recipe> recipes = candidates_.empty() ? std::vector{recipe_} : candidates_;
  const auto class_count = static_cast<int32_t>(config_.data.classes->size());
  const Tensor tallies = at::empty({all.size(0), std::ssize(recipes), 1 + class_count, kFigures}, at::kDouble);
  const Tensor maps = at::empty({predictions ? all.size(0) : 0, all.size(1), all.size(2), 2}, at::kShort);
  parallel_each(all.size(0), config_.workers, [&](int64_t i) {
    const Probabilities tile(all[i]);
    const Labelling truth{LabelMap(ids[i]), LabelMap(classes[i])};
    for (int64_t k = 0; k < std::ssize(recipes); ++k) {
      Labelling found = tile.labelling(tile.nuclei(recipes[k]));
      tallies[i][k].copy_(tally(truth, found, class_count, config_.matching));
      if (predictions) maps[i].copy_(at::stack({found.ids.tensor(), found.classes.tensor()}, 2));
    }
  });
  return {{"tallies", tallies},
          {"maps", maps},
          {"tissue", batch.at("tissue")},
          {"terms", loss_.unweighted().sum(output, batch)},
          {"counts", loss_.count(batch)}};
}

Json Segmenter::score(const TensorMap& rows) const {
  Json figures = {{"loss", loss_.unweighted()
                               .normalise(rows.at("terms").to(at::kDouble).sum(0), rows.at("counts").sum(0))
                               .sum()
                               .item<double>()}};
  figures.update(score_tallies(rows.at("tallies").select(1, 0), rows.at("tissue"), *config_.data.classes,
                               config_.shared->unscored_names()));
  return figures;
}

std::vector<Json> Segmenter::score_each(const std::vector<Recipe>& recipes,
                                        const std::function<TensorMap()>& evaluate_validation) {
  candidates_ = recipes;
  const TensorMap rows = evaluate_validation();
  candidates_.clear();
  std::vector<Json> figures;
  for (const Tensor& tallies : rows.at("tallies").unbind(1))
    figures.push_back(
        score_tallies(tallies, rows.at("tissue"), *config_.data.classes, config_.shared->unscored_names()));
  return figures;
}

std::vector<double> Segmenter::search(std::vector<double> Recipe::* threshold,
                                      const std::function<TensorMap()>& evaluate_validation) {
  const std::vector<std::string>& classes = *config_.data.classes;
  const std::string metric = config_.postprocess.search.value_or("mpq_plus");
  std::vector<Recipe> tried;
  for (int tenths = 1; tenths <= 9; ++tenths)
    (tried.emplace_back(recipe_).*threshold).assign(classes.size(), tenths / 10.0);
  const std::vector<Json> figures = score_each(tried, evaluate_validation);

  std::vector<double> chosen(classes.size(), (recipe_.*threshold)[0]), best(classes.size(), 0);
  for (size_t i = 0; i < tried.size(); ++i) {
    for (size_t k = 0; k < classes.size(); ++k) {
      const double value = figures[i].at("by_class").at(classes[k]).value(metric, figures[i].at(metric).get<double>());
      if (value > best[k]) std::tie(best[k], chosen[k]) = std::pair(value, (tried[i].*threshold)[k]);
    }
  }
  recipe_.*threshold = chosen;

  // Classes compete for pixels, so what is best for each can be worse together than one value for all.
  double score = score_each({recipe_}, evaluate_validation)[0].at(metric);
  for (size_t i = 0; i < tried.size(); ++i)
    if (const double value = figures[i].at(metric); value > score) std::tie(score, recipe_) = std::tie(value, tried[i]);
  return recipe_.*threshold;
}

Json Segmenter::tune(const std::function<TensorMap()>& evaluate_validation) {
  Json chosen = Json::object();
  if (!config_.postprocess.foreground) chosen["foreground"] = search(&Recipe::foreground, evaluate_validation);
  if (!config_.postprocess.marker) chosen["marker"] = search(&Recipe::marker, evaluate_validation);
  return chosen.empty() ? chosen : Json{{"postprocess", chosen}};
}

TensorMap Segmenter::predict(int64_t id, const std::vector<Task*>& ensemble, const fs::path& folder) {
  std::vector<const Segmenter*> members;
  Recipe recipe = recipe_;
  for (const auto threshold : {&Recipe::foreground, &Recipe::marker})
    (recipe.*threshold).assign(config_.data.classes->size(), 0);
  for (const Task* task : ensemble) {
    const Segmenter& member = *members.emplace_back(dynamic_cast<const Segmenter*>(task));
    if (*member.config_.data.microns_per_pixel != *config_.data.microns_per_pixel)
      throw InputError("an ensemble's models must have one data.microns_per_pixel");
    for (const auto threshold : {&Recipe::foreground, &Recipe::marker}) {
      const std::vector<double>& own = member.recipe_.*threshold;
      for (size_t k = 0; double& mean : recipe.*threshold)
        mean += own[k++ % own.size()] / static_cast<double>(ensemble.size());
    }
  }
  const auto network = [&](const Tensor& bytes) {
    return probabilities(bytes.to(config_.device).permute({0, 3, 1, 2}) / 255.0, members);
  };
  return {{"found", at::tensor(config_.inputs->predict(id, network, recipe, folder)).unsqueeze(0)},
          {"id", at::tensor({id})}};
}

StreamingTask::Destination Segmenter::destination(int64_t id) const { return config_.inputs->destination(id); }

}  // namespace lockstep::nuclei
