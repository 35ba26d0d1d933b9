#include "formats/pickle.h"

#include <map>

#include "formats/byte_reader.h"

namespace lockstep {
namespace {

constexpr size_t kMostPickleNodes = 4'000'000;

/// The pickle stack machine, for the opcodes that lists, dicts, NumPy arrays and tensors need (see Python's
/// pickletools).
class PickleMachine {
 public:
  PickleMachine(ByteReader& in, std::deque<PickleNode>& nodes) : in_(in), nodes_(nodes) {}

  const PickleNode* run() {
    constexpr char kStop = '.';
    while (true) {
      const char opcode = in_.take(1)[0];
      if (opcode == kStop) return top();
      execute(opcode);
    }
  }

 private:
  using Kind = PickleNode::Kind;

  void execute(char opcode) {
    // clang-format off
    switch (opcode) {
      case '\x80': in_.take(1); break;                                       // PROTO
      case '\x95': in_.take(8); break;                                       // FRAME
      case '(': marks_.push_back(stack_.size()); break;                      // MARK

      case 'N': push({}); break;                                             // NONE
      case '\x88': push_integer(1); break;                                   // NEWTRUE
      case '\x89': push_integer(0); break;                                   // NEWFALSE
      case 'K': push_integer(static_cast<uint8_t>(number(1))); break;        // BININT1
      case 'M': push_integer(static_cast<uint16_t>(number(2))); break;       // BININT2
      case 'J': push_integer(static_cast<int32_t>(number(4))); break;        // BININT
      case '\x8a': push_long(in_.take(number(1))); break;                    // LONG1
      case 'G': in_.take(8); push({}); break;                                // BINFLOAT
      case 'U': case 'C': case '\x8c': push_bytes(in_.take(number(1))); break;  // SHORT_BIN{STRING,BYTES,UNICODE}
      case 'T': case 'B': case 'X': push_bytes(in_.take(number(4))); break;  // BIN{STRING,BYTES,UNICODE}
      case '\x8e': case '\x96': push_bytes(in_.take(number(8))); break;      // BINBYTES8, BYTEARRAY8

      case ']': case ')': case '\x8f': gather(Kind::kSequence, 0); break;    // EMPTY_{LIST,TUPLE,SET}
      case '}': gather(Kind::kDict, 0); break;                               // EMPTY_DICT
      case '\x85': gather(Kind::kSequence, 1); break;                        // TUPLE1
      case '\x86': gather(Kind::kSequence, 2); break;                        // TUPLE2
      case '\x87': gather(Kind::kSequence, 3); break;                        // TUPLE3
      case 't': case '\x91': gather(Kind::kSequence, since_mark()); break;   // TUPLE, FROZENSET
      case 'a': case 'b': extend(1); break;                                  // APPEND, BUILD
      case 's': extend(2); break;                                            // SETITEM
      case 'e': case 'u': case '\x90': extend(since_mark()); break;          // APPENDS, SETITEMS, ADDITEMS

      case 'c': push_line(); push_line(); gather(Kind::kGlobal, 2); break;   // GLOBAL
      case '\x93': gather(Kind::kGlobal, 2); break;                          // STACK_GLOBAL
      case 'R': case '\x81': gather(Kind::kObject, 2); break;                // REDUCE, NEWOBJ
      case 'Q': gather(Kind::kPersistent, 1); break;                         // BINPERSID

      case 'q': remember(number(1)); break;                                  // BINPUT
      case 'r': remember(number(4)); break;                                  // LONG_BINPUT
      case '\x94': remember(memo_.size()); break;                            // MEMOIZE
      case 'h': recall(number(1)); break;                                    // BINGET
      case 'j': recall(number(4)); break;                                    // LONG_BINGET

      default: throw InputError("it is not a pickle of plain data (opcode {:#04x})", static_cast<uint8_t>(opcode));
    }
    // clang-format on
  }

  static void require(bool holds) {
    if (!holds) throw InputError("it is a damaged pickle");
  }

  uint64_t number(int bytes) { return in_.little_endian(bytes); }

  void push(PickleNode node) {
    if (nodes_.size() == kMostPickleNodes) throw InputError("it is a pickle of over 4 million values");
    stack_.push_back(&nodes_.emplace_back(std::move(node)));
  }

  void push_integer(int64_t value) { push({.kind = Kind::kInteger, .integer = value}); }
  void push_bytes(std::string_view bytes) { push({.kind = Kind::kBytes, .bytes = bytes}); }

  /// Pushes a little-endian integer in two's complement.
  void push_long(std::string_view bytes) {
    const int size = static_cast<int>(bytes.size());
    if (size == 0) {
      push_integer(0);
    } else if (size > 8) {
      push({.kind = Kind::kNone});
    } else {
      const int unused_bits = 64 - 8 * size;  // Shifting these out and back in extends the sign.
      push_integer(static_cast<int64_t>(ByteReader(bytes).little_endian(size) << unused_bits) >> unused_bits);
    }
  }

  void push_line() {
    push_bytes(in_.take(in_.rest().find('\n')));
    in_.take(1);
  }

  PickleNode* top() {
    require(!stack_.empty());
    return stack_.back();
  }

  std::vector<PickleNode*> pop(size_t count) {
    require(count <= stack_.size());
    std::vector<PickleNode*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  /// Removes the last mark, and returns how many values lie above it.
  size_t since_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  /// Replaces the top `count` values with one that has them as its items.
  void gather(Kind kind, size_t count) { push({.kind = kind, .items = pop(count)}); }

  /// Moves the top `count` values into the one below them.
  void extend(size_t count) {
    for (PickleNode* item : pop(count)) top()->items.push_back(item);
  }

  void remember(uint64_t slot) { memo_[slot] = top(); }

  void recall(uint64_t slot) {
    require(memo_.contains(slot));
    stack_.push_back(memo_[slot]);
  }

  ByteReader& in_;
  std::deque<PickleNode>& nodes_;
  std::vector<PickleNode*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PickleNode*> memo_;
};

}  // namespace

const PickleNode& PickleNode::at(size_t index) const {
  if (index >= items.size()) throw InputError("it does not hold the expected data");
  return *items[index];
}

const PickleNode* PickleNode::find(std::string_view key) const {
  if (kind != Kind::kDict) return nullptr;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i]->bytes == key) return items[i + 1];
  }
  return nullptr;
}

Pickle::Pickle(std::string_view bytes) {
  ByteReader reader(bytes);
  root_ = PickleMachine(reader, nodes_).run();
  length_ = bytes.size() - reader.rest().size();
}

}  // namespace lockstep
