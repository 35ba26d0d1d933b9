// Random numbers from a key: a draw depends on the seed, its purpose and a few integers, such as the step and the
// sample, and on nothing that was drawn elsewhere. So there is no generator state to save or to share between ranks.
// Stored runs rely on these exact sequences, which is why <random>'s distributions are not used.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace lockstep {

/// What a draw is for. The numbers are part of the checkpoint format.
enum class Purpose : uint8_t {
  kWeights = 1,
  kOrder = 2,
  kAugment = 3,
  kDropout = 4,
  kSplit = 5,
  kSet = 6,
  kDraw = 7,
  kView = 8,
  kSize = 9,
  kMix = 10,
  kSweep = 11,
  kEvaluation = 12
};

/// SplitMix64 (Steele, Lea and Flood, 2014), started from a hash of the key.
class Random {
 public:
  Random(int64_t seed, Purpose purpose, std::initializer_list<int64_t> key = {}) {
    absorb(seed);
    absorb(static_cast<int64_t>(purpose));
    for (const int64_t part : key) absorb(part);
  }

  /// The next 64 random bits.
  uint64_t bits() {
    state_ += 0x9e3779b97f4a7c15;
    uint64_t z = state_;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  /// A uniform draw from [low, high).
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }

  /// An integer from [0, count).
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(count)); }

  /// The Fisher-Yates shuffle.
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (auto left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  void absorb(int64_t part) { state_ = bits() ^ static_cast<uint64_t>(part); }

  uint64_t state_ = 0;
};

}  // namespace lockstep
