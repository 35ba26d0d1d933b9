// Reads datasets that are packed into a few large files: tar (WebDataset), LMDB and TFRecord. Each file is indexed
// once, the index is cached, and the images are then read in place.
#include "core/cache.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/threads.h"
#include "formats/archive.h"
#include "formats/image/image.h"
#include "formats/image_record.h"
#include "formats/records.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {
namespace {

/// An image within a shard.
struct Member {
  std::string name, label;  ///< The label is empty if there is none.
  int64_t offset = 0, size = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, name, label, offset, size)  // NOLINT(misc-const-correctness)

using Indexer = std::vector<Member> (*)(const File&);

template <auto kRead, auto kParse>
std::vector<Member> index_records(const File& file) {
  std::vector<Member> members;
  kRead(file, [&](std::string_view key, std::string_view bytes, int64_t offset) {
    const auto [image, labels] = kParse(bytes);
    if (labels.size() > 1) throw InputError("record {} has {} labels; several need a table", key, labels.size());
    members.push_back({.name = std::string(key),
                       .label = labels.empty() ? "" : std::to_string(labels[0]),
                       .offset = offset + (image.data() - bytes.data()),
                       .size = std::ssize(image)});
  });

  // Shorter keys come first, so that 9 comes before 10.
  std::ranges::stable_sort(members, {}, [](const Member& member) { return member.name.size(); });
  return members;
}

/// Finds the file with this ending that belongs to `image`, or returns null. In WebDataset, a sample's files are those
/// whose names agree up to the first dot, as `0.input.jpg` and `0.output.cls` do.
const File* find_partner(const std::vector<File>& files, const File& image, const char* ending) {
  const auto first_from = [&](const std::string& name) {
    return std::ranges::lower_bound(files, name, {}, &File::name);
  };
  const std::string twin = fs::path(image.name).replace_extension(ending).string();
  if (const auto found = first_from(twin); found != files.end() && found->name == twin) return &*found;

  constexpr int kMostFilesPerSample = 16;
  const size_t first_dot = image.name.find('.', image.name.rfind('/') + 1);
  const std::string key = image.name.substr(0, first_dot + 1);
  const File* partner = nullptr;
  int seen = 0;
  for (auto next = first_from(key); next != files.end() && next->name.starts_with(key); ++next) {
    ++seen;
    const bool fits = next->name.ends_with(ending);
    if (seen > kMostFilesPerSample || (fits && partner != nullptr)) return nullptr;  // These are several samples.
    if (fits) partner = &*next;
  }
  return partner;
}

/// The label of `cat/1.jpg` is the contents of `cat/1.cls`, as in WebDataset, or else its folder. The label of
/// `cat_1.jpg` in `cat.tar`, which is how ImageNet comes, is `cat`.
std::string label_in_tar(const File& shard, const std::vector<File>& files, const File& image) {
  if (const File* given = find_partner(files, image, ".cls")) {
    return fmt::format("{}", fmt::join(split_words(given->read(), " \t\r\n"), " "));
  }

  // An image with a caption or metadata beside it is not labelled by its folder.
  if (find_partner(files, image, ".json") != nullptr || find_partner(files, image, ".txt") != nullptr) return {};

  std::string folder = fs::path(image.name).parent_path().filename().string();
  std::string stem = fs::path(shard.name).stem();
  if (folder.empty() && image.name.starts_with(stem + "_")) return stem;
  return folder;
}

std::vector<Member> index_tar(const File& shard) {
  const std::vector<File> files = list_files(shard.holder);
  if (!files.empty() && files[0].holder != shard.holder) throw InputError("a shard may not be compressed");

  std::vector<Member> members;
  for (const File& file : files) {
    if (!has_image_extension(file.name)) continue;
    members.push_back(
        {.name = file.name, .label = label_in_tar(shard, files, file), .offset = file.offset, .size = file.size});
  }
  return members;
}

/// Returns the members of a shard. They are kept in the cache, as CBOR, so that each shard is indexed only once.
std::vector<Member> cached_index(const File& shard, Indexer index) {
  const fs::path path = cached("shard-2-" + to_hex(shard.stamp), [&](const fs::path& to) {
    std::string bytes;
    nlohmann::json::to_cbor(naming(shard.name, [&] { return index(shard); }), bytes);
    write_file(to, bytes);
  });
  return nlohmann::json::from_cbor(read_file(path)).get<std::vector<Member>>();
}

std::vector<Entry> read_shards(const Root& root, const std::function<bool(const File&)>& is_shard, Indexer index) {
  std::vector<File> shards;
  std::ranges::copy_if(root.files, std::back_inserter(shards), is_shard);

  std::vector<std::vector<Member>> indexes(shards.size());
  parallel_each(std::ssize(shards), usable_cores(), [&](int64_t i) { indexes[i] = cached_index(shards[i], index); });

  std::vector<Entry> entries;
  for (size_t i = 0; i < shards.size(); ++i) {
    const File& shard = shards[i];
    const auto split_of_shard = split_in_path(shard.name);
    for (const auto& [within, label, offset, size] : indexes[i]) {
      const std::string name = shard.name + "/" + within;
      if (root.request.labelled && label.empty()) throw InputError("{} in {} has no label", name, root.path.string());

      const File file{name, shard.holder, shard.offset + offset, size, hash_bytes(within, shard.stamp)};
      const auto split = split_of_shard ? split_of_shard : split_in_path(fs::path(within).parent_path().parent_path());
      entries.push_back({.sample = {.name = name, .split = split, .stratum = label},
                         .image = {file},
                         .number = parse_number<int64_t>(label)});
    }
  }
  return entries;
}

std::string lowercase_filename(const File& file) { return lowercase(fs::path(file.name).filename().string()); }

}  // namespace

std::vector<Entry> read_tar_shards(const Root& root) {
  const auto is_tar = [](const File& file) { return file.offset == 0 && lowercase(file.name).ends_with(".tar"); };
  const auto is_label = [](const File& file) { return file.name.ends_with(".cls"); };

  // An archive that has label files in it is itself the only shard.
  if (!fs::is_directory(root.path) && std::ranges::any_of(root.files, is_label)) {
    const Root archive{.path = root.path,
                       .files = {File::on_disk(root.path, root.path.filename())},
                       .options = root.options,
                       .request = root.request,
                       .intensity = root.intensity,
                       .listing = root.listing};
    return read_shards(archive, is_tar, index_tar);
  }

  // An archive that lies beside its own unpacked images is not a shard.
  const bool unpacked =
      std::ranges::any_of(root.files, [](const File& file) { return has_image_extension(file.name); });
  if (unpacked && root.options.format != "tar") return {};
  return read_shards(root, is_tar, index_tar);
}

std::vector<Entry> read_lmdb_shards(const Root& root) {
  const auto is_database = [](const File& file) {
    const std::string name = lowercase_filename(file);
    return name != "lock.mdb" && (name.ends_with(".mdb") || name.ends_with(".lmdb"));
  };
  return read_shards(root, is_database, index_records<read_lmdb, parse_caffe2_tensors>);
}

std::vector<Entry> read_tfrecord_shards(const Root& root) {
  const auto has_records = [](const File& file) {
    const std::string name = lowercase_filename(file);
    const bool numbered = name.find("-of-") != std::string::npos && std::isdigit(name.back()) != 0;
    return numbered || name.ends_with(".tfrec") || name.ends_with(".tfrecord") || name.ends_with(".tfrecords");
  };
  return read_shards(root, has_records, index_records<read_tfrecords, parse_tensorflow_example>);
}

}  // namespace lockstep::classification
