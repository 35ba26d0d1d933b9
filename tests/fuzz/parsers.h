// Every parser that we wrote, with a valid input for each. Whatever bytes one is given, it may only return or throw an
// InputError. `unit_tests` tries seeded damage on them, and scripts/fuzz runs libFuzzer under sanitizers.
#pragma once

#include <sys/mman.h>

#include "core/config/span.h"
#include "core/config/value.h"
#include "core/error.h"
#include "distributed/slurm.h"
#include "formats/archive.h"
#include "formats/arrays.h"
#include "formats/image/dicom_lengths.h"
#include "formats/image/image.h"
#include "formats/image/tiff_description.h"
#include "formats/image_record.h"
#include "formats/number_rows.h"
#include "formats/pickle.h"
#include "formats/records.h"
#include "formats/safetensors.h"
#include "formats/table.h"
#include "formats/torch_file.h"
#include "masks/shapes/geojson.h"
#include "program/program.h"
#include "tasks/segmentation/data/coco_shapes.h"

namespace lockstep::fuzz {

struct Parser {
  std::string name, valid;
  std::function<void(std::string_view)> parse;
};

/// The image "abc" with the labels 1 and 129, which are packed.
inline constexpr const char* kTensorflowExample =
    "\x0a\x24"
    "\x0a\x10\x0a\x05image\x12\x07\x0a\x05\x0a\003abc"
    "\x0a\x10\x0a\x05label\x12\x07\x1a\x05\x0a\x03\x01\x81\x01";

/// The same, with labels that are not packed, and with a float that has to be skipped.
inline constexpr const char* kCaffe2Tensors =
    "\x0a\x07\x10\x04\x32\003abc"
    "\x0a\x0c\x10\x02\x20\x01\x1d\x01\x01\x01\x01\x20\x81\x01";

inline File in_memory(std::string_view bytes) {
  static const fs::path kPath = fmt::format("/proc/self/fd/{}", ::memfd_create("input", 0));
  OpenFile(kPath, OpenFile::Mode::kReplace).write(bytes);
  return File::on_disk(kPath, "input");
}

/// Reads every element, so that a sanitizer sees a view that reaches too far.
inline void touch(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.numel() < 4096) static_cast<void>(tensor.clone());
  }
}

inline void parse_table(std::string_view bytes) {
  const Table table = read_table(in_memory(bytes), [](const std::string& cell) { return cell == "a" ? 1 : 0; });
  const NumberReader numbers(table, {0});
  for (const TableRow& row : table.rows) numbers(row.cells[0]);
}

inline constexpr const char* kGeoJson = R"({"features":[
{"geometry":{"type":"Polygon","coordinates":[[[0,0],[30,0],[0,30]],[[9,1],[12,1],[9,4]]]},
"properties":{"objectType":"annotation","classification":{"names":["a","b"]}}},
{"geometry":{"type":"MultiPolygon","coordinates":[[[[1,1],[4,1.5],[1,4e0]]]]},"properties":{"classification":"c"}}]})";

inline void paint_geojson(std::string_view bytes) {
  const masks::Drawing drawing = masks::parse_geojson(bytes, masks::Objects::kNuclei);
  paint(drawing, drawing.regions.empty() ? nullptr : drawing.regions.data(), {}, /*height=*/8, /*width=*/8);
}

/// The description of a program that computes relu(linear(x) + 1.5).reshape(N, -1), for an even N.
inline std::string program_description() {
  const std::string graph = R"({"state":["w"],"inputs":[{"name":"x","dtype":"float32","sizes":[null,3]}],
"conditions":[{"holds":["eq",["mod",{"size":["x",0]},2],0],"text":"","at":""}],"outputs":{"y":6},"nodes":[
{"op":"aten::linear","args":[{"slot":1},{"slot":0}]},{"op":"aten::add_.Tensor","args":[{"slot":2},1.5]},
{"op":"aten::relu","args":[{"slot":3}],"no_grad":true},{"op":"size","args":[{"slot":1},0]},
{"op":"aten::reshape","args":[{"slot":4},[{"slot":5},-1]]}]})";
  return R"({"format":2,"channels_last":true,"state":["w"],"parameters":["w"],"trained":["w"],"graphs":{"train":[)" +
         graph + R"(],"eval":[)" + graph + "]}}";
}

inline void run_program(std::string_view description) {
  static const std::string kTensors = encode_safetensors({{{"w", at::ones({2, 3})}}});
  program::Program parsed({{"program.json", std::string(description)}, {"tensors.safetensors", kTensors}});
  static_cast<void>(parsed.depends_on_layout());
  touch(parsed.run({.training = true}, {{"x", at::ones({4, 3})}}, {}));
  touch(parsed.run({.outputs = {"y"}, .with_kernels = false}, {{"x", at::ones({2, 3})}}, {}));
}

inline std::vector<Parser> parsers() {
  using namespace std::string_literals;
  const auto saved = [](const char* name) { return read_file(fs::path("tests/formats/saved") / name); };
  const std::string npy_text = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
  const auto torch_file = [](std::string_view bytes) { touch(decode_torch_file(bytes)); };
  const auto tiff_description = [](std::string_view bytes) {
    const std::string text(bytes);
    microns_in_tags(/*pixels_per_unit=*/2, /*in_centimetres=*/false, text);
    const TiffLayout layout = describe_tiff(text, std::clamp<int64_t>(hidden_pages(text), 6, 99), /*samples=*/1, {});
    Stack stack{.axes = layout.axes, .plane = [](int64_t) { return at::ones({1, 1, 1}); }};
    flatten_stack(stack, {.channels = {"2"}, .slices = "max"});
  };
  return {{"npy", "\x93NUMPY\x01\0"s + static_cast<char>(npy_text.size()) + '\0' + npy_text + std::string(12, '\1'),
           [](std::string_view bytes) { parse_npy(bytes); }},
          {"npy_rows", npy_header({2, 1}, at::kInt) + std::string(8, '\1'),
           [](std::string_view bytes) {
             if (const NpyRows rows(in_memory(bytes)); rows.shape()[0] > 0)
               static_cast<void>(rows[rows.shape()[0] - 1]);
           }},
          {"ppm", "P6 # a note\n1 2\n255\nabcdef",
           [](std::string_view bytes) {
             if (bytes.starts_with('P')) decode_image(bytes);  // The other formats are read by libraries.
           }},
          {"dicom_lengths",
           "\2\0\x10\0UI\2\0001.\x08\0\x60\0SQ\0\0\xff\xff\xff\xff\xfe\xff\0\xe0\x08\0\0\0\x10\0\x20\0LO\0\0"s,
           [](std::string_view bytes) { require_sound_dicom_lengths(std::string(kDicomMarkEnd, ' ').append(bytes)); }},
          {"imagej", "ImageJ=1\nimages=6\nchannels=2\nslices=3\nunit=um\n", tiff_description},
          {"ome",
           R"(<OME><Image><Pixels DimensionOrder="XYCZT" SizeC="2" SizeZ="3" PhysicalSizeX="2"><Channel Name="a"/>)"
           R"(<TiffData IFD="2" PlaneCount="4"/><TiffData FirstZ="2" PlaneCount="2"/></Pixels></Image></OME>)",
           tiff_description},
          {"tifffile", R"({"shape": [2, 3, 9, 9], "axes": "CZYX", "truncated": true})", tiff_description},
          {"idx", "\0\0\x0b\2\0\0\0\1\0\0\0\2\1\0\0\7"s, parse_idx},
          {"pickle", "\x80\x02}q\0(U\1a]q\1(K\7K\2eU\1bcos\nsystem\nh\1\x85Ru."s,
           [](std::string_view bytes) { const Pickle parsed(bytes); }},
          {"torch_zip", saved("zip.pt"), torch_file},
          {"torch_old", saved("old.pt"), torch_file},
          {"safetensors", encode_safetensors({{{"a", at::ones({2, 3})}, {"b", at::ones({}, at::kHalf)}}, {{"k", "v"}}}),
           [](std::string_view bytes) { touch(decode_safetensors(bytes).tensors); }},
          {"program", program_description(), run_program},
          {"tensorflow_example", kTensorflowExample, parse_tensorflow_example},
          {"caffe2_tensors", kCaffe2Tensors, parse_caffe2_tensors},
          {"tfrecord", saved("two.tfrecord"),
           [](std::string_view bytes) { read_tfrecords(in_memory(bytes), [](auto...) {}); }},
          {"lmdb", read_uncompressed(in_memory(saved("data.mdb.gz"))),
           [](std::string_view bytes) { read_lmdb(in_memory(bytes), [](auto...) {}); }},
          {"table", "title\n\na;b\n1,5;\"x;\"\"y\"\n2;z\n", parse_table},
          {"geojson", kGeoJson, paint_geojson},
          {"run_lengths", "52203N0a1", segmentation::decode_run_lengths},
          {"number_rows", "1,2.5\n3,\n", [](std::string_view bytes) { read_number_rows(in_memory(bytes)); }},
          {"config", "a: &x {b: [1, 'c'], d.e: ~}\nf: *x\n",
           [](std::string_view bytes) { read_yaml(std::string(bytes), "input"); }},
          {"override", "a.b={c: [1, 2]}",
           [](std::string_view bytes) {
             Value config;
             apply_overrides(config, {std::string(bytes)});
           }},
          {"span", "1.5 epochs",
           [](std::string_view bytes) {
             if (!Span::parse(bytes)) throw InputError("it is no span");
           }},
          {"slurm", "2(x3),1", [](std::string_view bytes) {
             slurm::first_host(bytes);
             slurm::tasks_on_node(bytes, 3);
           }}};
}

}  // namespace lockstep::fuzz
