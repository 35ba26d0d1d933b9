#include "formats/records.h"

#include <nmmintrin.h>

#include <bit>
#include <cstring>

#include "formats/byte_reader.h"

namespace lockstep {
namespace {

/// Reads parts of a `File`, and refuses to go past its end.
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

/// The little-endian number that starts at `offset` and has the size of `Number`.
template <class Number>
uint64_t number_at(std::string_view bytes, size_t offset) {
  ByteReader reader(bytes);
  reader.take(offset);
  return reader.little_endian(sizeof(Number));
}

template <class Number>
std::string little_endian_bytes(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// CRC-32C as TFRecord stores it: rotated, plus a constant.
[[gnu::target("sse4.2")]] uint32_t masked_crc(std::string_view bytes) {
  uint64_t crc = UINT32_MAX;
  while (bytes.size() >= sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = _mm_crc32_u64(crc, word);
    bytes.remove_prefix(sizeof word);
  }
  for (const unsigned char byte : bytes) crc = _mm_crc32_u8(crc, byte);

  return std::rotr(~static_cast<uint32_t>(crc), 15) + 0xA282EAD8;
}

/// An LMDB database is a B+ tree of pages. The offsets here are those of MDB_meta, MDB_page and MDB_node in mdb.c.
class LmdbReader {
 public:
  LmdbReader(const File& file, const RecordVisitor& visit) : file_size_(file.size), window_(file), visit_(visit) {}

  void visit_all() {
    constexpr uint64_t kMagic = 0xBEEFC0DE;
    constexpr uint64_t kMetaBytes = 152;
    constexpr uint64_t kLargestPage = 1 << 16;
    constexpr uint64_t kNoRoot = UINT64_MAX;
    constexpr size_t kPageSizeAt = 40, kRootAt = 128, kTransactionAt = 144;

    const std::string first = window_.read(0, kMetaBytes);
    page_size_ = number_at<uint32_t>(first, kPageSizeAt);
    if (number_at<uint32_t>(first, kPageHeader) != kMagic || page_size_ < kMetaBytes || page_size_ > kLargestPage) {
      throw InputError("it is not an LMDB database");
    }
    pages_left_ = file_size_ / static_cast<int64_t>(page_size_);

    // The first two pages each name a root. That of the later transaction counts.
    const std::string second = window_.read(page_size_, kMetaBytes);
    const bool second_is_later =
        number_at<uint64_t>(second, kTransactionAt) > number_at<uint64_t>(first, kTransactionAt);
    const uint64_t root = number_at<uint64_t>(second_is_later ? second : first, kRootAt);
    if (root != kNoRoot) visit_page(root, /*depth=*/0);
  }

 private:
  static constexpr size_t kPageHeader = 16;
  static constexpr size_t kNodeHeader = 8;

  void visit_page(uint64_t number, int depth) {
    constexpr uint64_t kBranch = 1, kLeaf = 2;
    constexpr size_t kKindAt = 10, kTableEndAt = 12;
    constexpr int kDeepest = 32;
    constexpr int kPageNumberBytes = 6;

    // These limits end the walk of a damaged tree that has a cycle.
    if (depth > kDeepest || pages_left_ == 0) throw InputError("its tree of pages is damaged");
    --pages_left_;

    const std::string page = window_.read(number * page_size_, page_size_);
    const uint64_t kind = number_at<uint16_t>(page, kKindAt);
    if (kind != kBranch && kind != kLeaf) throw InputError("page {} is damaged, or has duplicate keys", number);

    // After the header comes a table of where each node starts. A branch's nodes begin with the number of a page.
    const uint64_t table_end = number_at<uint16_t>(page, kTableEndAt);
    for (size_t slot = kPageHeader; slot < table_end; slot += sizeof(uint16_t)) {
      const uint64_t node = number_at<uint16_t>(page, slot);
      if (kind == kBranch) {
        ByteReader reader(page);
        reader.take(node);
        visit_page(reader.little_endian(kPageNumberBytes), depth + 1);
      } else {
        visit_record(page, number, node);
      }
    }
  }

  /// A leaf's node holds the key and then the value; or, for a large value, the number of the page where it starts.
  void visit_record(std::string_view page, uint64_t page_number, uint64_t node) const {
    constexpr uint64_t kInOverflowPages = 1;
    constexpr size_t kFlagsAt = 4, kKeySizeAt = 6;

    const uint64_t value_size = number_at<uint32_t>(page, node);
    const uint64_t flags = number_at<uint16_t>(page, node + kFlagsAt);
    const uint64_t key_size = number_at<uint16_t>(page, node + kKeySizeAt);
    const uint64_t after_key = node + kNodeHeader + key_size;
    if (flags > kInOverflowPages) throw InputError("it has named databases or duplicate keys, which are not read");
    if (after_key > page_size_) throw InputError("page {} is damaged", page_number);

    const uint64_t start = flags == kInOverflowPages ? number_at<uint64_t>(page, after_key) * page_size_ + kPageHeader
                                                     : page_number * page_size_ + after_key;
    visit_(page.substr(node + kNodeHeader, key_size), window_.read(start, value_size), static_cast<int64_t>(start));
  }

  int64_t file_size_;
  FileWindow window_;
  const RecordVisitor& visit_;
  uint64_t page_size_ = 0;
  int64_t pages_left_ = 0;
};

}  // namespace

void read_tfrecords(const File& file, const RecordVisitor& visit) {
  constexpr int64_t kLengthBytes = sizeof(uint64_t);
  constexpr int64_t kCrcBytes = sizeof(uint32_t);

  const FileWindow window(file);
  int64_t offset = 0;
  for (int64_t number = 0; offset < file.size; ++number) {
    const std::string header = window.read(offset, kLengthBytes + kCrcBytes);
    if (masked_crc(header.substr(0, kLengthBytes)) != number_at<uint32_t>(header, kLengthBytes)) {
      if (number == 0) throw InputError("it is not a TFRecord file; if it is compressed, unpack it");
      throw InputError("record {} is damaged", number);
    }

    const int64_t start = offset + std::ssize(header);
    const std::string bytes = window.read(start, number_at<uint64_t>(header, 0));
    const int64_t end = start + std::ssize(bytes);
    if (masked_crc(bytes) != number_at<uint32_t>(window.read(end, kCrcBytes), 0)) {
      throw InputError("record {} is damaged", number);
    }

    visit(std::to_string(number), bytes, start);
    offset = end + kCrcBytes;
  }
}

std::string encode_tfrecord(std::string_view bytes) {
  const std::string length = little_endian_bytes<uint64_t>(bytes.size());
  return length + little_endian_bytes(masked_crc(length)) + std::string(bytes) + little_endian_bytes(masked_crc(bytes));
}

void read_lmdb(const File& file, const RecordVisitor& visit) { LmdbReader(file, visit).visit_all(); }

}  // namespace lockstep
