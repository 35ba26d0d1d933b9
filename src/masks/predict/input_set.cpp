#include "masks/predict/input_set.h"

#include "core/console.h"
#include "core/text.h"
#include "core/threads.h"
#include "masks/data/pairs.h"

namespace lockstep::masks {
namespace {

/// Reads a text file that has one path per line. Relative paths start from the file's folder.
std::vector<File> files_listed_in(const fs::path& list) {
  const std::string text = read_file(list);
  std::vector<File> files;
  for (const std::string& line : split_words(without_byte_order_mark(text), "\r\n")) {
    const size_t first = line.find_first_not_of(" \t\"");
    const size_t last = line.find_last_not_of(" \t\"");
    if (first == std::string::npos) continue;

    const std::string name = line.substr(first, last + 1 - first);
    const fs::path path = list.parent_path() / name;
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) {
      throw InputError("{} lists '{}', which is not a file", list.string(), name);
    }
    files.push_back(File::on_disk(path, name));
  }
  return files;
}

}  // namespace

Listing InputSet::list(const fs::path& root) {
  const bool listed = lowercase(root.extension().string()) == ".txt" && fs::is_regular_file(root);
  std::vector<File> files = listed ? files_listed_in(root) : list_files(root);

  // A file that the user named is always an input. Others must be images, and neither earlier results nor labels.
  const bool named = listed || (files.size() == 1 && files[0].holder == root && files[0].offset == 0);
  if (!named) {
    std::erase_if(files, [](const File& file) {
      const bool has_pixels = file.is_image || is_npy(file) || has_slide_ending(file) || is_unnamed_dicom(file);
      return !has_pixels || is_earlier_result(file);
    });
    const std::vector<std::string> labels = remove_labels(files, vocabulary_);
    if (!labels.empty()) say("note    leaving out the labels of images: {}", list_some(labels, 3));
  }

  std::vector<Sample> samples;
  for (const File& file : files) {
    // The results of "a/b.png" are named after "a-b".
    const fs::path bare = listed ? fs::path(file.name).stem() : fs::path(file.name).replace_extension();
    const std::string stem = fmt::format("{}", fmt::join(split_words(bare.string(), "/"), "-"));
    const fs::path path = named || fs::is_directory(root) ? fs::path(file.holder) : root / file.name;
    inputs_.push_back({file, stem, fs::weakly_canonical(fs::absolute(path))});
    samples.push_back({file.name});
  }

  if (samples.empty()) throw InputError("{} has no images, slides or .npy stacks", root.string());
  return {samples};
}

InputSet::Resolution InputSet::resolution_for(std::optional<double> stated) const {
  if (const auto given = predict_.microns_per_pixel) return {*given, "predict.microns_per_pixel"};
  if (stated) return {*stated, "the file"};
  const double ours = *data_.microns_per_pixel;
  return {ours, ours > 0 ? "the model" : ""};
}

double InputSet::shrink_for(std::optional<double> stated, bool is_slide) const {
  const double ours = *data_.microns_per_pixel;
  if (predict_.microns_per_pixel) stated = predict_.microns_per_pixel;
  if (!stated && is_slide && ours > 0) {
    throw InputError("it does not state its resolution; set predict.microns_per_pixel");
  }
  if (!stated) return 1;

  // If the model's resolution is unknown, that of a plain image serves only to measure it.
  if (ours == 0 && !is_slide) return 1;

  if (ours == 0) {
    throw InputError(
        "it has {:.4g} microns per pixel, but the model does not say what it was trained on; set "
        "data.microns_per_pixel",
        *stated);
  }
  if (factor_between(ours, *stated) > kGreatestShrink) {
    throw InputError(
        "it has {:.4g} microns per pixel, too far from the model's {:.4g}; if that is wrong, set "
        "predict.microns_per_pixel",
        *stated, ours);
  }
  return factor_between(ours, *stated) <= tolerance_ ? 1 : ours / *stated;
}

InputSet::Contents InputSet::contents_of(const File& file) const {
  if (const std::optional<Slide> slide = reader_.open_slide(file)) {
    const auto read = [opened = *slide](int64_t, const ImageReader& reader) {
      return reader.read(opened, {.bottom = 1, .right = 1}, /*shrink=*/1);
    };
    return {.slide = slide, .read = read};
  }

  if (const std::optional<NpyRows> stack = reader_.open_stack(file)) {
    return {.rows = stack->shape()[0],
            .read = [rows = *stack](int64_t row, const ImageReader& reader) { return reader.read(rows, row); }};
  }
  return {.read = [file](int64_t, const ImageReader& reader) { return reader.read(file); }};
}

void InputSet::each_canvas(int64_t id, const std::function<void(const Canvas&, const Place&)>& use) const {
  const Input& input = inputs_[id];
  const Contents contents = contents_of(input.file);
  if (contents.slide) {
    use(canvas_of(*contents.slide, input.shrink, reader_), {});
    return;
  }

  for (int64_t row = 0; row < contents.rows.value_or(1); ++row) {
    use(canvas_of(std::bind_front(contents.read, row), input.shrink, reader_), {.row = row, .rows = contents.rows});
  }
}

std::vector<ImageTraits> InputSet::survey(Input& input) const {
  const Contents contents = contents_of(input.file);
  std::vector<ImageTraits> traits;
  for (int64_t row = 0; row < contents.rows.value_or(1); ++row) {
    const RawImage image = contents.read(row, reader_);
    traits.push_back(traits_of(image));
    if (data_.intensity.is_8_bit()) static_cast<void>(reader_.scale(image));  // This refuses what bytes cannot hold.

    input.shrink = shrink_for(image.microns_per_pixel, contents.slide.has_value());
    input.resolution = resolution_for(image.microns_per_pixel);
  }
  return traits;
}

std::vector<Inspection> InputSet::inspect(const SampleIds& ids, int64_t threads) {
  std::vector<Inspection> inspections(ids.size());
  std::vector<std::vector<ImageTraits>> by_input(ids.size());
  parallel_each(std::ssize(ids), threads, [&](int64_t i) {
    try {
      by_input[i] = survey(inputs_[ids[i]]);
    } catch (const InputError& error) {
      inspections[i].problem = error.what();
    }
  });

  std::vector<ImageTraits> traits;
  std::vector<std::pair<size_t, int64_t>> places;  // Of each image: its input's place in `ids`, and its row.
  for (size_t i = 0; i < ids.size(); ++i) {
    for (int64_t row = 0; row < std::ssize(by_input[i]); ++row) places.emplace_back(i, row);
    std::ranges::copy(by_input[i], std::back_inserter(traits));
  }

  const auto read = [&](int64_t image) {
    const auto [i, row] = places[image];
    return contents_of(inputs_[ids[i]].file).read(row, reader_);
  };
  const std::vector<std::string> problems = data_.intensity.examine(traits, read, request_);
  for (size_t image = 0; image < places.size(); ++image) {
    if (!problems[image].empty()) inspections[places[image].first].problem = problems[image];
  }

  say_resolutions(ids);
  return inspections;
}

void InputSet::say_resolutions(const SampleIds& ids) const {
  std::map<std::string, int64_t> inputs_by_resolution;
  for (const int64_t id : ids) {
    const auto& [microns, source] = inputs_[id].resolution;
    if (microns > 0) ++inputs_by_resolution[fmt::format("{:.3g} microns per pixel, from {}", microns, source)];
  }
  for (const auto& [resolution, count] : inputs_by_resolution) {
    say("scale   {} at {}", counted(count, "input"), resolution);
  }
}

}  // namespace lockstep::masks
