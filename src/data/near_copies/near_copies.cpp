#include "data/near_copies/near_copies.h"

#include <map>
#include <span>

#include "core/threads.h"
#include "data/near_copies/neighbours.h"

namespace lockstep::near_copies {
namespace {

constexpr int kThumbnailSide = 32;

// These limits were chosen on the sets of benchmarks/near_duplicates.py. plane.h explains what they apply to.
constexpr float kMostUnexplained = 0.05F;
constexpr float kFurthestReach = 0.2F;
constexpr float kMostMismatch = 0.2F;
constexpr float kLeastDetail = 15;  ///< Less, such as one spot, proves nothing.
constexpr float kRichDetail = 600;  ///< So much does not match by chance.

/// The channels of an image [height, width, channels], each stretched to a square.
std::vector<Plane> planes_of(const Tensor& image, int side) {
  const Tensor batch = image.to(at::kFloat).permute({2, 0, 1}).unsqueeze(0);
  const Tensor resized = at::_upsample_bilinear2d_aa(batch, {side, side}, /*align_corners=*/false).contiguous();

  std::vector<Plane> planes(image.size(2), Plane(side));
  const float* next = resized.const_data_ptr<float>();
  for (Plane& plane : planes) {
    std::transform(next, next + plane.values.size(), plane.values.begin(),
                   [](float value) { return std::isfinite(value) ? value : 0; });
    next += plane.values.size();
  }
  return planes;
}

/// The sum of the channels, scaled to reach from -1 to 1.
Plane grey_of(const std::vector<Plane>& channels) {
  Plane grey(channels[0].side);
  for (const Plane& channel : channels)
    std::ranges::transform(grey.values, channel.values, grey.values.begin(), std::plus());

  // Resizing leaves rounding errors in an image of one value, which must not be taken for its content.
  const auto [least, most] = std::ranges::minmax(grey.values);
  const bool is_blank = most - least <= 1e-5F * std::abs(most);
  for (float& value : grey.values) value = is_blank ? 0 : 2 * (value - least) / (most - least) - 1;
  return grey;
}

/// A grey plane in bytes, since one is kept for every image of the set.
class Thumbnail {
 public:
  Thumbnail() = default;
  explicit Thumbnail(const Plane& grey) {
    std::ranges::transform(grey.values, bytes_.begin(), [](float value) { return std::lrint(127 * value); });
  }

  [[nodiscard]] Plane plane() const {
    Plane grey(kThumbnailSide);
    std::ranges::transform(bytes_, grey.values.begin(), [](float value) { return value / 127; });
    return grey;
  }

 private:
  std::array<int8_t, size_t{kThumbnailSide} * kThumbnailSide> bytes_{};
};

/// A neighbour, laid over the image.
struct Overlay {
  Neighbour neighbour;
  Warp warp;
  float unexplained = 1;
};

class Finder {
 public:
  explicit Finder(const Search& search) : search_(search), thumbnails_(search.count), may_be_rich_(search.count) {
    std::vector<Signature> signatures(search.count);
    parallel_each(search.count, search.threads, [&](int64_t image) {
      const Tensor pixels = search.read(image);
      if (!pixels.defined()) return;
      const Plane grey = grey_of(planes_of(pixels, kThumbnailSide));
      thumbnails_[image] = Thumbnail(grey);
      may_be_rich_[image] = std::min(pixels.size(0), pixels.size(1)) > kThumbnailSide ? 1 : 0;
      signatures[image] = signature_of(grey.halved());
    });
    neighbours_ = find_neighbours(signatures, search.threads);
  }

  [[nodiscard]] std::vector<Pair> copies_of(int64_t image) const {
    // A large set could not afford to align every neighbour.
    const size_t tried = search_.count <= kMostForAllPairs ? Neighbours().size() : 2;

    std::vector<Pair> copies;
    for (const Neighbour& neighbour : std::span(neighbours_[image]).first(tried)) {
      if (neighbour.image < 0 || !search_.matters(image, neighbour.image)) continue;
      const Overlay overlay = lay_over(image, neighbour, kMostUnexplained);
      if (overlay.unexplained > kMostUnexplained || overlay.warp.reach() > kFurthestReach) continue;

      // Simple shapes match by chance. But then they match their other neighbours nearly as well.
      const bool is_distinct = stands_out(image, overlay);
      if (!is_distinct && may_be_rich_[image] == 0) continue;

      const DetailMatch match = compare(image, overlay);
      if (match.mismatch > kMostMismatch || match.pixels < (is_distinct ? kLeastDetail : kRichDetail)) continue;
      const auto [first, second] = std::minmax<int64_t>({image, neighbour.image});
      copies.push_back({first, second, std::sqrt(1 - match.mismatch)});
    }
    return copies;
  }

 private:
  /// Aligns the thumbnails from coarse to fine, and gives up where far more than `wanted` stays unexplained.
  [[nodiscard]] Overlay lay_over(int64_t image, const Neighbour& neighbour, float wanted) const {
    const Plane fixed = thumbnails_[image].plane();
    const Plane moving = neighbour.orientation.apply(thumbnails_[neighbour.image].plane());

    Overlay overlay{neighbour};
    overlay.unexplained = align(fixed.halved().blurred(1), moving.halved().blurred(1), overlay.warp, /*most_steps=*/6);
    if (overlay.unexplained <= 1.5F * wanted)
      overlay.unexplained = align(fixed.blurred(1), moving.blurred(1), overlay.warp, /*most_steps=*/3);
    return overlay;
  }

  /// Whether the overlay fits several times better than those of the image's ordinary neighbours, as in Lowe's (2004)
  /// ratio test. The nearest few are not ordinary, since they may be further copies.
  [[nodiscard]] bool stands_out(int64_t image, const Overlay& overlay) const {
    constexpr float kLead = 5;
    const float limit = kLead * overlay.unexplained;
    return std::ranges::all_of(std::span(neighbours_[image]).subspan(2, 4), [&](const Neighbour& other) {
      return other.image < 0 || other.image == overlay.neighbour.image ||
             lay_over(image, other, limit).unexplained > limit;
    });
  }

  /// Reads both images again, and compares them at the resolution that both have, up to a limit.
  [[nodiscard]] DetailMatch compare(int64_t image, Overlay overlay) const {
    constexpr int64_t kLargestSide = 64, kSmallestSide = 8;
    const Tensor ours = search_.read(image);
    const Tensor theirs = search_.read(overlay.neighbour.image);
    const int64_t shortest = std::min({ours.size(0), ours.size(1), theirs.size(0), theirs.size(1)});
    const auto side = static_cast<int>(std::clamp(shortest, kSmallestSide, kLargestSide));

    const std::vector<Plane> fixed = planes_of(ours, side);
    std::vector<Plane> moving = planes_of(theirs, side);
    for (Plane& channel : moving) channel = overlay.neighbour.orientation.apply(channel);
    const Plane fixed_grey = grey_of(fixed);
    const Plane moving_grey = grey_of(moving);
    align(fixed_grey.blurred(1), moving_grey.blurred(1), overlay.warp, /*most_steps=*/4);

    if (fixed.size() != moving.size()) return compare_detail({fixed_grey}, {moving_grey}, overlay.warp);
    return compare_detail(fixed, moving, overlay.warp);
  }

  const Search& search_;
  std::vector<Thumbnail> thumbnails_;
  std::vector<uint8_t> may_be_rich_;  // Whether each image is large enough for rich detail.
  std::vector<Neighbours> neighbours_;
};

}  // namespace

std::vector<Pair> find(const Search& search) {
  const Finder finder(search);
  std::vector<std::vector<Pair>> found(search.count);
  parallel_each(search.count, search.threads, [&](int64_t image) { found[image] = finder.copies_of(image); });

  // A pair is usually found from both of its sides.
  std::map<std::pair<int64_t, int64_t>, double> distinct;
  for (const std::vector<Pair>& some : found) {
    for (const auto& [first, second, similarity] : some) distinct.try_emplace({first, second}, similarity);
  }

  std::vector<Pair> pairs;
  pairs.reserve(distinct.size());
  for (const auto& [images, similarity] : distinct) pairs.push_back({images.first, images.second, similarity});
  return pairs;
}

}  // namespace lockstep::near_copies
