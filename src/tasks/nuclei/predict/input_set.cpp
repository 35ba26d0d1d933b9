#include "tasks/nuclei/predict/input_set.h"

#include "core/console.h"
#include "core/text.h"
#include "core/threads.h"
#include "formats/image/image.h"
#include "formats/slide.h"
#include "tasks/nuclei/data/sources.h"
#include "tasks/nuclei/predict/results.h"

namespace lockstep::nuclei {
namespace {

/// An input whose resolution differs from the model's by more than this factor is refused.
constexpr double kGreatestShrink = 16;

/// Whether OpenSlide can open the file. It needs a file of its own on disk, not a member of an archive.
bool is_slide(const File& file) {
  return file.offset == 0 && fs::path(file.holder).filename() == fs::path(file.name).filename() &&
         Slide::recognises(file.holder);
}

bool has_slide_ending(const File& file) {
  static const std::set<std::string> kEndings{".svs", ".ndpi",    ".mrxs", ".scn", ".vms",    ".vmu",
                                              ".bif", ".svslide", ".czi",  ".vsi", ".isyntax"};
  return kEndings.contains(lowercase(fs::path(file.name).extension().string()));
}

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

/// The resolution that an input is taken to have, and where that comes from. `stated` is what the file itself says.
InputSet::Resolution resolution_for(std::optional<double> stated, const Config& config) {
  if (const auto given = config.predict.microns_per_pixel) return {*given, "predict.microns_per_pixel"};
  if (stated) return {*stated, "the file"};
  const double ours = *config.data.microns_per_pixel;
  return {ours, ours > 0 ? "the model" : ""};
}

int64_t shrunk(int64_t side, double shrink) {
  return std::max<int64_t>(1, std::llround(static_cast<double>(side) / shrink));
}

/// A canvas over pixels [height, width, 3] that are in memory, which are first made `shrink` times smaller.
Canvas in_memory(Tensor pixels, double shrink) {
  if (shrink != 1) {
    const int64_t height = shrunk(pixels.size(0), shrink);
    const int64_t width = shrunk(pixels.size(1), shrink);
    const Tensor batch = pixels.permute({2, 0, 1}).unsqueeze(0);
    pixels = at::_upsample_bilinear2d_aa(batch, {height, width}, /*align_corners=*/false)[0].permute({1, 2, 0});
  }

  const auto read = [pixels](int64_t top, int64_t left, int64_t side, int64_t coarser) {
    constexpr int kWhite = 255;
    const Tensor part =
        pixels.slice(0, std::max<int64_t>(0, top), top + side).slice(1, std::max<int64_t>(0, left), left + side);
    const Tensor square = at::full({side, side, 3}, kWhite, at::kByte);
    square.narrow(0, std::max<int64_t>(0, -top), part.size(0))
        .narrow(1, std::max<int64_t>(0, -left), part.size(1))
        .copy_(part);
    return square.slice(0, 0, side, /*step=*/coarser).slice(1, 0, side, /*step=*/coarser);
  };
  return {.height = pixels.size(0), .width = pixels.size(1), .shrink = shrink, .read = read};
}

}  // namespace

Listing InputSet::list(const fs::path& root) {
  std::vector<Sample> samples;
  const bool listed = lowercase(root.extension().string()) == ".txt" && fs::is_regular_file(root);
  for (const File& file : listed ? files_listed_in(root) : list_files(root)) {
    // A file that the user named is always an input. Others need a known ending, and must not be earlier results.
    const bool named = listed || (!fs::is_directory(root) && file.holder == root && file.offset == 0);
    const bool has_known_ending =
        has_image_extension(file.name) || lowercase(file.name).ends_with(".npy") || has_slide_ending(file);
    const bool is_earlier_result = file.name.find(".nuclei/") != std::string::npos;
    if (!named && (!has_known_ending || is_earlier_result)) continue;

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

StreamingPredictor::Destination InputSet::destination(int64_t id) const {
  return {inputs_[id].name, ".nuclei", inputs_[id].path};
}

double InputSet::shrink_for(std::optional<double> stated, bool is_slide) const {
  const double ours = *config_.data.microns_per_pixel;
  if (config_.predict.microns_per_pixel) stated = config_.predict.microns_per_pixel;
  if (!stated && is_slide && ours > 0) {
    throw InputError("it does not state its resolution; set predict.microns_per_pixel");
  }
  if (!stated) return 1;

  // If the model's resolution is unknown, a plain image's own tag is ignored.
  if (ours == 0 && !is_slide && !config_.predict.microns_per_pixel) return 1;

  if (ours == 0) {
    throw InputError(
        "it has {:.4g} microns per pixel, but the model does not say what it was trained on; set "
        "data.microns_per_pixel",
        *stated);
  }
  if (std::max(ours / *stated, *stated / ours) > kGreatestShrink) {
    throw InputError(
        "it has {:.4g} microns per pixel, too far from the model's {:.4g}; if that is wrong, set "
        "predict.microns_per_pixel",
        *stated, ours);
  }
  return ours / *stated;
}

InputSet::Contents InputSet::contents_of(const File& file) const {
  if (is_slide(file)) {
    const Slide slide(file.holder);
    const double shrink = shrink_for(slide.microns_per_pixel(), /*is_slide=*/true);
    const auto read = [slide, shrink](int64_t top, int64_t left, int64_t side, int64_t coarser) {
      return slide.read(static_cast<double>(left) * shrink, static_cast<double>(top) * shrink,
                        shrink * static_cast<double>(coarser), side / coarser, side / coarser);
    };
    const auto open = [=](int64_t, Depth*) {
      return Canvas{shrunk(slide.height(), shrink), shrunk(slide.width(), shrink), shrink, read};
    };
    return {.count = 1, .is_stack = false, .open = open, .stated_microns = slide.microns_per_pixel()};
  }

  if (has_slide_ending(file)) {
    throw InputError(
        "OpenSlide cannot open it: it is damaged, within an archive, or of a format that this OpenSlide lacks");
  }

  const auto rows = lowercase(file.name).ends_with(".npy") ? std::optional(NpyRows(file)) : std::nullopt;
  const auto stated = rows ? std::nullopt : tiff_facts(file.read()).microns_per_pixel;
  const double shrink = shrink_for(stated, /*is_slide=*/false);
  const ImageReading reading = config_.data.white_level.reading(/*legacy=*/false);

  // Only an array with four axes is a stack of images.
  if (!rows || rows->shape().size() < 4) {
    const auto open = [=](int64_t, Depth* depth) { return in_memory(read_image(file, reading, depth), shrink); };
    return {.count = 1, .is_stack = false, .open = open, .stated_microns = stated};
  }

  const auto open_row = [=](int64_t row, Depth*) { return in_memory(as_rgb_bytes((*rows)[row], reading), shrink); };
  return {.count = rows->shape()[0], .is_stack = true, .open = open_row};
}

std::vector<Inspection> InputSet::inspect(const SampleIds& ids, int64_t threads) {
  std::vector<Inspection> inspections(ids.size());
  std::vector<Depth> depths(ids.size());
  parallel_each(std::ssize(ids), threads, [&](int64_t i) {
    try {
      const Contents contents = contents_of(inputs_[ids[i]].file);
      for (int64_t row = 0; row < contents.count; ++row) contents.open(row, &depths[i]);
      inputs_[ids[i]].resolution = resolution_for(contents.stated_microns, config_);
    } catch (const InputError& error) {
      inspections[i].problem = error.what();
    }
  });

  Depth depth;
  for (const Depth& own : depths) depth.include(own);
  config_.data.white_level.settle(depth, /*for_training=*/false);

  std::map<std::string, int64_t> inputs_by_resolution;
  for (const int64_t id : ids) {
    const auto& [microns, source] = inputs_[id].resolution;
    if (microns > 0) ++inputs_by_resolution[fmt::format("{:.3g} microns per pixel, from {}", microns, source)];
  }
  for (const auto& [resolution, count] : inputs_by_resolution) {
    say("scale   {} at {}", counted(count, "input"), resolution);
  }
  return inspections;
}

std::vector<int64_t> InputSet::predict(int64_t id, const Network& network, const Recipe& recipe,
                                       const fs::path& folder) const {
  const Contents contents = contents_of(inputs_[id].file);
  Results results(folder, config_, contents.is_stack ? std::optional(contents.count) : std::nullopt);
  for (int64_t row = 0; row < contents.count; ++row) {
    const Canvas canvas = contents.open(row, nullptr);
    results.begin(canvas);
    find_nuclei(canvas, network, recipe, config_.predict, workers_, [&](const RegionResult& region) {
      results.add(canvas, region);

      const int64_t percent = 100 * (row * canvas.height + region.top) / (contents.count * canvas.height);
      const std::string nuclei = counted(results.counts()[0], "nucleus", "nuclei");
      console::show_status(fmt::format("{}: {}, {}%", inputs_[id].name, nuclei, percent));
    });
    results.end();
  }

  results.finish();
  return results.counts();
}

}  // namespace lockstep::nuclei
