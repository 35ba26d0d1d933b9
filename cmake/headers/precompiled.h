// The precompiled header. Every layer pays again for the templates that these files use, so keep the list short.
#pragma once

#include <ATen/ATen.h>
#include <torch/nn/module.h>

#include <filesystem>
#include <future>
#include <map>
#include <ranges>
#include <set>
#include <span>

#include "compiled_once.h"
