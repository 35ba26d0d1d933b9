#include "formats/records.h"

#include <nmmintrin.h>

#include <bit>
#include <cstring>

#include "formats/byte_reader.h"

namespace lockstep {
namespace {

class FileWindow {
 public:
  explicit FileWindow(const File& file) : file_(file), open_(file.holder, OpenFile::Mode::kRead) {}

  [[nodiscard]] std::string read(uint64_t offset, uint64_t count) const {
    const uint64_t size = file_.size;
    if (offset > size || count > size - offset) throw InputError("it is cut short");
    return open_.read(file_.offset + static_cast<int64_t>(offset), static_cast<int64_t>(count));
  }

 private:
  const File& file_;
  OpenFile open_;
};

uint64_t number_at(std::string_view bytes, size_t offset, int size) {
  ByteReader reader(bytes);
  reader.take(offset);
  return reader.little_endian(size);
}

/// A B+ tree of pages. The first two say where its root is.
class LmdbWalk {
 public:
  LmdbWalk(const File& file, const RecordVisitor& visit) : window_(file), visit_(visit) {
    constexpr uint64_t kMagic = 0xBEEFC0DE, kMetaBytes = 152;
    constexpr size_t kPageSizeAt = 40, kRootAt = 128, kTransactionAt = 144;
    std::string meta = window_.read(0, kMetaBytes);
    page_size_ = number_at(meta, kPageSizeAt, 4);
    if (number_at(meta, kHeader, 4) != kMagic || page_size_ < kMetaBytes || page_size_ > 1 << 16)
      throw InputError("it is not an LMDB database");
    const std::string second = window_.read(page_size_, kMetaBytes);
    if (number_at(second, kTransactionAt, 8) > number_at(meta, kTransactionAt, 8)) meta = second;
    pages_left_ = file.size / static_cast<int64_t>(page_size_);
    if (const uint64_t root = number_at(meta, kRootAt, 8); root != UINT64_MAX) walk(root, 0);
  }

 private:
  static constexpr size_t kHeader = 16, kNodeHeader = 8;

  void walk(uint64_t number, int depth) {
    constexpr uint64_t kBranch = 1, kLeaf = 2, kInOwnPages = 1;
    constexpr int kDeepest = 32;
    if (depth > kDeepest || --pages_left_ < 0) throw InputError("its tree of pages is damaged");
    const std::string page = window_.read(number * page_size_, page_size_);
    const uint64_t kind = number_at(page, 10, 2), table_end = number_at(page, 12, 2);
    if (kind != kBranch && kind != kLeaf) throw InputError("page {} is damaged, or has duplicate keys", number);
    for (size_t slot = kHeader; slot < table_end; slot += 2) {
      const uint64_t node = number_at(page, slot, 2);
      if (kind == kBranch) {
        walk(number_at(page, node, 6), depth + 1);
        continue;
      }
      const uint64_t size = number_at(page, node, 4), flags = number_at(page, node + 4, 2);
      const uint64_t key_size = number_at(page, node + 6, 2), after_key = node + kNodeHeader + key_size;
      if (flags > kInOwnPages) throw InputError("it has named databases or duplicate keys, which are not read");
      if (after_key > page_size_) throw InputError("page {} is damaged", number);
      const uint64_t start =
          flags == kInOwnPages ? number_at(page, after_key, 8) * page_size_ + kHeader : number * page_size_ + after_key;
      visit_(std::string_view(page).substr(node + kNodeHeader, key_size), window_.read(start, size),
             static_cast<int64_t>(start));
    }
  }

  FileWindow window_;
  const RecordVisitor& visit_;
  uint64_t page_size_ = 0;
  int64_t pages_left_ = 0;
};

}  // namespace

[[gnu::target("sse4.2")]] uint32_t masked_crc(std::string_view bytes) {
  uint64_t crc = UINT32_MAX;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = _mm_crc32_u64(crc, word);
  }
  for (const unsigned char byte : bytes) crc = _mm_crc32_u8(crc, byte);
  return std::rotr(~static_cast<uint32_t>(crc), 15) + 0xA282EAD8;
}

void read_tfrecords(const File& file, const RecordVisitor& visit) {
  constexpr int64_t kHeader = 12, kFooter = 4;
  const FileWindow window(file);
  for (int64_t offset = 0, number = 0; offset < file.size; ++number) {
    const std::string header = window.read(offset, kHeader);
    if (masked_crc(header.substr(0, 8)) != number_at(header, 8, 4)) {
      throw InputError("{}", number == 0 ? "it is not a TFRecord file; if it is compressed, unpack it"
                                         : fmt::format("record {} is damaged", number));
    }
    const std::string bytes = window.read(offset + kHeader, number_at(header, 0, 8));
    const int64_t end = offset + kHeader + std::ssize(bytes);
    if (masked_crc(bytes) != number_at(window.read(end, kFooter), 0, kFooter))
      throw InputError("record {} is damaged", number);
    visit(std::to_string(number), bytes, offset + kHeader);
    offset = end + kFooter;
  }
}

void read_lmdb(const File& file, const RecordVisitor& visit) { const LmdbWalk whole(file, visit); }

}  // namespace lockstep
