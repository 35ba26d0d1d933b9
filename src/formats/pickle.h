// Reads a Python pickle as plain data. Nothing that the file names is imported or called.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace lockstep {

/// One value of a pickle.
struct PickleNode {
  enum class Kind : uint8_t {
    kNone,        ///< Also what is not kept: floats, and integers of over 64 bits.
    kInteger,     ///< Booleans too.
    kBytes,       ///< Text too, undecoded.
    kSequence,    ///< A list, a tuple or a set.
    kDict,        ///< `items` alternates keys and values.
    kGlobal,      ///< `items` holds a module and a name.
    kObject,      ///< `items` holds what would be called, its arguments, any items and, if there is any, its state.
    kPersistent,  ///< `items` holds the id of something that is stored outside the pickle.
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string_view bytes;
  std::vector<PickleNode*> items;

  /// Item `index`; an InputError if there is none.
  [[nodiscard]] const PickleNode& at(size_t index) const;

  /// The value of a dict under a text key, or null.
  [[nodiscard]] const PickleNode* find(std::string_view key) const;
};

/// A parsed pickle of protocol 2 to 5. It points into `bytes`, which must outlive it.
class Pickle {
 public:
  explicit Pickle(std::string_view bytes);

  [[nodiscard]] const PickleNode& root() const { return *root_; }
  [[nodiscard]] const std::deque<PickleNode>& nodes() const { return nodes_; }

  /// How many of the bytes it took.
  [[nodiscard]] size_t length() const { return length_; }

 private:
  std::deque<PickleNode> nodes_;
  const PickleNode* root_;
  size_t length_;
};

}  // namespace lockstep
