#include "tasks/detection/findings.h"

#include <cmath>

namespace lockstep::detection {
namespace {

/// An object that one member of an ensemble predicted.
struct MemberObject {
  size_t member;
  Object object;
};

/// The members' predictions of one object, with the highest score first.
using Cluster = std::vector<MemberObject>;

Object mean_of(const Cluster& cluster, size_t members, const Geometry& geometry) {
  double total = 0;
  double squares = 0;
  for (const auto& [member, object] : cluster) {
    total += object.score;
    squares += object.score * object.score;
  }

  // The mean is taken of the differences from the first object, so that a periodic number can go the short way round.
  Object mean = cluster[0].object;
  for (size_t k = 0; k < geometry.parameters().size(); ++k) {
    const bool periodic = geometry.parameters()[k].periodic;
    double& value = mean.place.at(k);
    double moved = 0;
    for (const auto& [member, object] : cluster) {
      const double difference = object.place.at(k) - value;
      moved += object.score / total * (difference - (periodic ? std::round(difference) : 0));
    }
    value += moved;
    if (periodic) value -= std::floor(value);
  }

  mean.score = total / static_cast<double>(members);
  mean.spread = std::sqrt(std::max(0.0, squares / static_cast<double>(members) - mean.score * mean.score));
  return mean;
}

/// In order of falling score, each object joins the first cluster whose best object has its class and coincides with
/// it, unless its member is in that cluster already.
std::vector<Cluster> cluster_objects(std::vector<MemberObject> candidates, const ObjectSet& set) {
  std::ranges::stable_sort(candidates, std::greater(), [](const MemberObject& one) { return one.object.score; });

  std::vector<Cluster> clusters;
  for (const MemberObject& candidate : candidates) {
    const auto match = std::ranges::find_if(clusters, [&](const Cluster& cluster) {
      const Object& best = cluster[0].object;
      return best.label == candidate.object.label && set.coincide(best.place, candidate.object.place) &&
             std::ranges::count(cluster, candidate.member, &MemberObject::member) == 0;
    });
    if (match == clusters.end()) {
      clusters.push_back({candidate});
    } else {
      match->push_back(candidate);
    }
  }
  return clusters;
}

constexpr int64_t kListedColumns = 6;

Findings findings_of_listed(const TensorMap& rows) {
  const auto ids = rows.at("id").accessor<int64_t, 1>();
  const auto counts = rows.at("count").accessor<int64_t, 1>();
  const double* next = rows.at("objects").const_data_ptr<double>();

  Findings findings;
  for (int64_t i = 0; i < ids.size(0); ++i) {
    findings.ids.push_back(ids[i]);
    auto& objects = findings.objects.emplace_back();
    for (int64_t k = 0; k < counts[i]; ++k, next += kListedColumns) {
      objects.push_back(
          {.label = static_cast<int64_t>(next[0]), .place = {next[2], next[3], next[4], next[5]}, .score = next[1]});
    }
  }
  return findings;
}

}  // namespace

TensorMap listed_rows_of(const Findings& findings) {
  std::vector<int64_t> counts;
  std::vector<double> cells;
  for (const std::vector<Object>& objects : findings.objects) {
    counts.push_back(std::ssize(objects));
    for (const Object& object : objects) {
      cells.insert(cells.end(), {static_cast<double>(object.label), object.score});
      cells.insert(cells.end(), object.place.begin(), object.place.end());
    }
  }
  return {{"id", at::tensor(findings.ids)},
          {"count", at::tensor(counts)},
          {"objects", at::tensor(cells).view({std::ssize(cells) / kListedColumns, kListedColumns})}};
}

Findings findings_of(const TensorMap& rows) {
  if (rows.contains("objects")) return findings_of_listed(rows);

  const Tensor& ids = rows.at("id");
  const Tensor scores = rows.at("score").to(at::kDouble);
  const Tensor places = rows.at("place").to(at::kDouble);
  const bool from_ensemble = rows.contains("spread");
  const Tensor spreads = from_ensemble ? rows.at("spread") : at::zeros_like(scores);

  const auto score = scores.accessor<double, 2>();
  const auto spread = spreads.accessor<double, 2>();
  const auto label = rows.at("label").accessor<int64_t, 2>();
  const auto place = places.accessor<double, 3>();

  Findings findings{.ids = {ids.const_data_ptr<int64_t>(), ids.const_data_ptr<int64_t>() + ids.numel()},
                    .from_ensemble = from_ensemble};
  for (int64_t i = 0; i < score.size(0); ++i) {
    auto& objects = findings.objects.emplace_back();
    for (int64_t q = 0; q < score.size(1); ++q) {
      Object object{.label = label[i][q], .score = score[i][q], .spread = spread[i][q]};
      for (int64_t k = 0; k < place.size(2); ++k) object.place.at(k) = place[i][q][k];

      const bool has_nan = std::ranges::any_of(object.place, [](double x) { return std::isnan(x); });
      if (object.score > 0 && !has_nan) objects.push_back(object);
    }
  }
  return findings;
}

TensorMap rows_of(const Findings& findings, int64_t place_size) {
  int64_t most_objects = 0;
  for (const auto& objects : findings.objects) most_objects = std::max(most_objects, std::ssize(objects));

  // An object's row has its label, its score, its spread and then its place.
  const Tensor table = at::zeros({std::ssize(findings.ids), most_objects, 3 + place_size}, at::kDouble);
  auto cells = table.accessor<double, 3>();
  for (int64_t i = 0; i < table.size(0); ++i) {
    for (int64_t q = 0; q < std::ssize(findings.objects[i]); ++q) {
      const Object& object = findings.objects[i][q];
      double* row = cells[i][q].data();
      row[0] = static_cast<double>(object.label);
      row[1] = object.score;
      row[2] = object.spread;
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
  const Geometry& geometry = set.geometry();
  Findings fused{.ids = members[0].ids, .from_ensemble = true};
  for (size_t i = 0; i < fused.ids.size(); ++i) {
    std::vector<MemberObject> candidates;
    for (size_t member = 0; member < members.size(); ++member) {
      for (const Object& object : members[member].objects[i]) candidates.push_back({member, object});
    }

    auto& objects = fused.objects.emplace_back();
    for (const Cluster& cluster : cluster_objects(std::move(candidates), set)) {
      objects.push_back(mean_of(cluster, members.size(), geometry));
    }
  }
  return fused;
}

}  // namespace lockstep::detection
