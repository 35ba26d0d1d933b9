#include "tasks/detection/boxes/tiled_scorer.h"

#include "tasks/detection/findings.h"

namespace lockstep::detection {

/// `like` has the type and the memory format that the model takes.
std::vector<Object> TiledScorer::find_objects(const Model& model, int64_t id, const Tensor& like) const {
  constexpr int64_t kTilesAtOnce = 4;
  const double least_score = std::min(0.05, min_score_);
  const TiledField field = set_.open_field(id);

  std::vector<std::vector<Object>> by_tile;
  for (int64_t first = 0; first < field.grid.count(); first += kTilesAtOnce) {
    const int64_t count = std::min(kTilesAtOnce, field.grid.count() - first);
    const Tensor tiles = field.tiles(first, count).to(like.scalar_type()).contiguous(like.suggest_memory_format());
    TensorMap rows = snapshot(of_detector_->evaluate(model, {{"images", tiles}}, RowsFor::kPredictions));
    rows["id"] = at::full({count}, id, at::kLong);

    Findings found = findings_of(rows);
    set_.refuse_crowded(found);
    for (std::vector<Object>& objects : found.objects) {
      std::erase_if(objects, [&](const Object& object) { return object.score < least_score; });
      by_tile.push_back(std::move(objects));
    }
  }
  return join_tiles(field.grid, by_tile);
}

TensorMap TiledScorer::evaluate(const Model& model, const TensorMap& batch, RowsFor /*purpose*/) const {
  const Tensor ids = batch.at("id").cpu();
  Findings findings{.ids = {ids.const_data_ptr<int64_t>(), ids.const_data_ptr<int64_t>() + ids.numel()}};
  for (const int64_t id : findings.ids) findings.objects.push_back(find_objects(model, id, batch.at("images")));
  return listed_rows_of(findings);
}

Json TiledScorer::score(const TensorMap& rows) const { return set_.score(findings_of(rows)); }

Rescorer TiledScorer::rescorer(const TensorMap& rows) const { return set_.rescorer(findings_of(rows)); }

}  // namespace lockstep::detection
