// Files that hold many records: TFRecord and LMDB. Both are read in place, with every bound checked.
#pragma once

#include <functional>

#include "formats/file_tree.h"

namespace lockstep {

/// Takes a record's key, its bytes, and where in the file those start.
using RecordVisitor = std::function<void(std::string_view key, std::string_view bytes, int64_t offset)>;

/// The keys are the records' numbers. Both checksums are verified.
void read_tfrecords(const File& file, const RecordVisitor& visit);

/// The main database of a data.mdb, as a 64-bit little-endian machine writes it, in the order of its keys.
void read_lmdb(const File& file, const RecordVisitor& visit);

/// CRC-32C as TFRecord stores it: rotated, plus a constant.
uint32_t masked_crc(std::string_view bytes);

}  // namespace lockstep
