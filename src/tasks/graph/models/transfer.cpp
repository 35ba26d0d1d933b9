#include "tasks/graph/models/transfer.h"

#include <numeric>

namespace lockstep::graph {
namespace {

/// Lists the reductions of a P-tensor of this `order` that keep `kept` indices. transfer.h explains the letters.
std::vector<std::string> reductions_of(int order, int kept, bool linmaps) {
  static const std::vector<std::vector<std::vector<std::string>>> kByOrderAndKept{
      {{""}},
      {{"I", "A"}, {"0"}},
      {{"I=", "A=", "II", "IA", "AI", "AA"}, {"0=", "0I", "0A", "I0", "A0"}, {"01", "10"}}};

  std::vector<std::string> reductions = kByOrderAndKept.at(order).at(kept);
  if (linmaps) {
    std::erase_if(reductions, [](const std::string& letters) { return letters.find('A') != std::string::npos; });
  }
  return reductions;
}

/// One of the two domains of an overlap.
struct Part {
  int64_t size, first_row;
  const std::vector<int32_t>& shared;  ///< The places of the shared nodes.
};

/// Returns the row of the reduced tensor that the indices `first` and `second` go to.
int64_t reduced_row(const std::string& letters, int64_t shared, int64_t first, int64_t second) {
  int64_t row = 0;
  for (const char kept : {'0', '1'}) {
    const size_t index = letters.find(kept);
    if (index != std::string::npos) row = row * shared + (index == 0 ? first : second);
  }
  return row;
}

/// Links the part's rows to those of the reduced tensor, which begin at `first_reduced`.
void link_reduction(LinkList& list, const std::string& letters, const Part& part, int64_t first_reduced) {
  const int64_t shared = std::ssize(part.shared);
  const bool tied = letters.ends_with('=');

  // An index runs over all nodes of the domain, over the shared ones, or nowhere if it is absent or tied.
  const auto range = [&](size_t index) -> int64_t {
    if (index >= letters.size() || letters[index] == '=') return 1;
    return letters[index] == 'A' ? part.size : shared;
  };
  const auto place = [&](size_t index, int64_t at) -> int64_t { return letters[index] == 'A' ? at : part.shared[at]; };

  for (int64_t first = 0; first < range(0); ++first) {
    for (int64_t second = 0; second < range(1); ++second) {
      int64_t row = letters.empty() ? 0 : place(0, first);
      if (letters.size() == 2) row = row * part.size + (tied ? row : place(1, second));
      list.add(first_reduced + reduced_row(letters, shared, first, second), part.first_row + row);
    }
  }
}

std::vector<Overlap> self_overlaps(const std::vector<Domain>& domains) {
  std::vector<Overlap> overlaps;
  for (int32_t i = 0; i < std::ssize(domains); ++i) {
    std::vector<int32_t> places(domains[i].size());
    std::iota(places.begin(), places.end(), 0);
    overlaps.push_back({.source = i, .target = i, .in_source = places, .in_target = places});
  }
  return overlaps;
}

}  // namespace

std::vector<std::string> TransferShape::source_reductions(int kept) const {
  std::vector<std::string> reductions = reductions_of(source.order, kept, linmaps);
  std::erase(reductions, "10");  // The target's reductions already include the transposition.
  return reductions;
}

std::vector<std::string> TransferShape::target_reductions(int kept) const {
  return reductions_of(target.order, kept, linmaps);
}

void TransferShape::add_maps(GraphMaps& maps, const std::vector<Domain>& sources,
                             const std::vector<Domain>& targets) const {
  const std::vector<Overlap> overlaps = linmaps ? self_overlaps(sources) : find_overlaps(sources, targets);
  const std::vector<int64_t> source_starts = row_starts(sources, source.order);
  const std::vector<int64_t> target_starts = row_starts(targets, target.order);
  maps.rows[source.kind] = source_starts.back();
  maps.rows[target.kind] = target_starts.back();

  // The reduced tensors are themselves P-tensors, whose domains are the shared nodes of each overlap.
  std::vector<Domain> shared(overlaps.size());
  std::ranges::transform(overlaps, shared.begin(), &Overlap::in_source);
  for (int kept = 0; kept <= most_kept(); ++kept) {
    const std::string reduced = fmt::format("{}/{}", name, kept);
    const std::vector<int64_t> starts = row_starts(shared, kept);
    maps.rows[reduced] = starts.back();

    for (const std::string& letters : source_reductions(kept)) {
      LinkList& list = maps.add(fmt::format("{}/source/{}", name, letters), reduced, source.kind);
      for (size_t i = 0; i < overlaps.size(); ++i) {
        const Overlap& overlap = overlaps[i];
        const Part part{.size = std::ssize(sources[overlap.source]),
                        .first_row = source_starts[overlap.source],
                        .shared = overlap.in_source};
        link_reduction(list, letters, part, starts[i]);
      }
    }

    for (const std::string& letters : target_reductions(kept)) {
      LinkList& list = maps.add(fmt::format("{}/target/{}", name, letters), reduced, target.kind);
      for (size_t i = 0; i < overlaps.size(); ++i) {
        const Overlap& overlap = overlaps[i];
        const Part part{.size = std::ssize(targets[overlap.target]),
                        .first_row = target_starts[overlap.target],
                        .shared = overlap.in_target};
        link_reduction(list, letters, part, starts[i]);
      }
    }
  }
}

Transfer::Transfer(Module& owner, TransferShape shape, int64_t width) : shape_(std::move(shape)) {
  const auto module = add_container(owner, shape_.name);
  for (int kept = 0; kept <= shape_.most_kept(); ++kept) {
    mixers_.emplace_back(*module, std::to_string(kept), std::ssize(shape_.source_reductions(kept)) * width,
                         std::ssize(shape_.target_reductions(kept)) * width);
  }
}

Tensor Transfer::operator()(const Batch& batch, const Tensor& x) const {
  Tensor total;
  for (int kept = 0; kept <= shape_.most_kept(); ++kept) {
    std::vector<Tensor> reduced;
    for (const std::string& letters : shape_.source_reductions(kept)) {
      reduced.push_back(shape_.reduce(batch, letters, x));
    }

    // One linear layer mixes all the source's reductions into one input for each of the target's.
    const std::vector<Tensor> mixed = mixers_[kept](at::cat(reduced, 1)).split(x.size(1), /*dim=*/1);

    const std::vector<std::string> broadcasts = shape_.target_reductions(kept);
    for (size_t i = 0; i < broadcasts.size(); ++i) {
      const Tensor message = shape_.broadcast(batch, broadcasts[i], mixed[i]);
      total = total.defined() ? total + message : message;
    }
  }
  return total;
}

}  // namespace lockstep::graph
