#include "tasks/detection/findings.h"

#include <cmath>

namespace lockstep::detection {
namespace {

/// One object as each member saw it, the surest first.
using Sightings = std::vector<std::pair<size_t, Object>>;

Object mean_of(const Sightings& sightings, size_t members, const Geometry& geometry) {
  Object mean = sightings[0].second;
  double total = 0, squares = 0;
  for (const auto& [member, object] : sightings) {
    total += object.score;
    squares += object.score * object.score;
  }
  for (size_t k = 0; const Geometry::Parameter& parameter : geometry.parameters()) {
    double moved = 0;
    for (const auto& [member, object] : sightings) {
      const double difference = object.place.at(k) - mean.place.at(k);
      moved += object.score / total * (difference - (parameter.periodic ? std::round(difference) : 0));
    }
    double& value = mean.place.at(k++) += moved;
    if (parameter.periodic) value -= std::floor(value);
  }
  mean.score = total / static_cast<double>(members);
  mean.spread = std::sqrt(std::max(0.0, squares / static_cast<double>(members) - mean.score * mean.score));
  return mean;
}

}  // namespace

Findings findings_of(const TensorMap& rows) {
  const Tensor &ids = rows.at("id"), scores = rows.at("score").to(at::kDouble),
               places = rows.at("place").to(at::kDouble);
  const bool from_ensemble = rows.contains("spread");
  const Tensor spreads = from_ensemble ? rows.at("spread") : at::zeros_like(scores);
  Findings findings{{ids.const_data_ptr<int64_t>(), ids.const_data_ptr<int64_t>() + ids.numel()}, {}, from_ensemble};
  const auto score = scores.accessor<double, 2>(), spread = spreads.accessor<double, 2>();
  const auto label = rows.at("label").accessor<int64_t, 2>();
  const auto place = places.accessor<double, 3>();
  for (int64_t i = 0; i < score.size(0); ++i) {
    auto& objects = findings.objects.emplace_back();
    for (int64_t q = 0; q < score.size(1); ++q) {
      Object object{label[i][q], {}, score[i][q], spread[i][q]};
      for (int64_t k = 0; k < place.size(2); ++k) object.place.at(k) = place[i][q][k];
      if (object.score > 0 && std::ranges::none_of(object.place, [](double x) { return std::isnan(x); }))
        objects.push_back(object);
    }
  }
  return findings;
}

TensorMap rows_of(const Findings& findings, int64_t place_size) {
  int64_t room = 0;
  for (const auto& objects : findings.objects) room = std::max(room, std::ssize(objects));
  const Tensor table = at::zeros({std::ssize(findings.ids), room, 3 + place_size}, at::kDouble);
  auto cells = table.accessor<double, 3>();
  for (int64_t i = 0; i < table.size(0); ++i) {
    for (int64_t q = 0; const Object& object : findings.objects[i]) {
      double* row = cells[i][q++].data();
      std::ranges::copy(std::array{static_cast<double>(object.label), object.score, object.spread}, row);
      std::copy_n(object.place.begin(), place_size, row + 3);
    }
  }
  return {{"id", at::tensor(findings.ids)},
          {"label", table.select(2, 0).to(at::kLong)},
          {"score", table.select(2, 1)},
          {"spread", table.select(2, 2)},
          {"place", table.slice(2, 3)}};
}

Findings fuse(const std::vector<Findings>& members, const ObjectSet& set) {
  const Geometry geometry = set.geometry();
  Findings fused{members[0].ids, {}, true};
  for (size_t i = 0; i < fused.ids.size(); ++i) {
    Sightings all;
    for (size_t member = 0; member < members.size(); ++member) {
      for (const Object& object : members[member].objects[i]) all.emplace_back(member, object);
    }
    std::ranges::stable_sort(all, std::greater(), [](const auto& sighting) { return sighting.second.score; });
    std::vector<Sightings> groups;
    for (const auto& sighting : all) {
      const auto group = std::ranges::find_if(groups, [&](const Sightings& others) {
        return others[0].second.label == sighting.second.label &&
               set.coincide(others[0].second.place, sighting.second.place) &&
               std::ranges::count(others, sighting.first, &Sightings::value_type::first) == 0;
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(sighting);
    }
    auto& objects = fused.objects.emplace_back();
    for (const Sightings& group : groups) objects.push_back(mean_of(group, members.size(), geometry));
  }
  return fused;
}

}  // namespace lockstep::detection
