// Registers operators with the user's torch, and calls them.
//
// Registering happens while the library is loaded, under the loader's lock. Python code could hand the GIL to a thread
// that then waits for that lock, so only functions of `torch._C` are called here, and not those of `torch.library`.

#include "python.h"

namespace opforge {
namespace {

std::string name_in(const std::string& schema) {
  const std::string head = schema.substr(0, schema.find('('));
  const size_t first = head.find_first_not_of(" \n\t");
  TORCH_CHECK(first != head.npos, "The schema \"", schema, "\" has no name");
  return head.substr(first, head.find_last_not_of(" \n\t") + 1 - first);
}

bool is_only_a_name(const Schema& schema) { return schema.text.find('(') == schema.text.npos; }

// Never dropped, as that would take its registrations back.
Ref open_library(const std::string& space) {
  return share(
      raw(send(share(TORCH("_C")), "_dispatch_library", to_python("FRAGMENT"), make(space), to_python("")).release()));
}

const char* name_of(c10::DispatchKey key) {
#define ROW(name) #name,
  constexpr const char* names[] = {OPFORGE_DISPATCH_KEYS(ROW)};
#undef ROW
  return names[static_cast<int>(key)];
}

// The runtime itself makes no torch::Library, as that marks a library as one that has operators.
void define_operator(const std::string& space, const Schema& schema) {
  constexpr const char* kinds[] = {"CONSERVATIVE", "FROM_SCHEMA", "PURE_FUNCTION"};
  const Gil gil;
  const char* const aliasing = kinds[static_cast<int>(schema.aliasing.value_or(c10::AliasAnalysisKind::FROM_SCHEMA))];
  send(open_library(space), "define", make(schema.text), to_python(aliasing));
}

void add_kernel(const std::string& space, const std::string& name, c10::DispatchKey key, Overload kernel) {
  const Gil gil;
  const std::string whole = name.find("::") == name.npos ? space + "::" + name : name;
  send(open_library(space), "impl", make(whole), to_python(name_of(key)), make_function({}, whole, std::move(kernel)));
}

std::vector<Ref> parameters_of(const Ref& schema) {
  std::vector<Ref> parameters;
  read_sequence(attribute(raw(schema), "arguments").get(), parameters);
  return parameters;
}

}  // namespace

std::string in_brackets(const std::vector<std::string>& types, bool numbered) {
  std::string text;
  for (size_t i = 0; i < types.size(); ++i)
    text += (i ? ", " : "") + types[i] + (numbered ? " _" + std::to_string(i) : "");
  return "(" + text + ")";
}

// torch leaves out arguments that have their defaults. This waits for a call, as a kernel may come before its schema.
void take_parameters(const std::string& name, Overload& kernel) {
  if (kernel.types.empty()) return;
  const size_t dot = std::min(name.find('.'), name.size());
  const Ref schema = apply(TORCH("_C._get_schema"), raw(make(name.substr(0, dot))),
                           raw(make(name.substr(std::min(dot + 1, name.size())))));
  const std::vector<Ref> declared = parameters_of(schema);
  TORCH_CHECK(declared.size() == kernel.types.size(), "A kernel of ", text_of(schema), " takes ", kernel.types.size(),
              " arguments");
  std::vector<Parameter> parameters;
  for (const Ref& each : declared) {
    Ref otherwise = raw(send(each, "has_default_value")) == Py_True ? attribute(raw(each), "default_value") : Ref();
    if (otherwise.get() && PyLong_Check(raw(otherwise)) && kernel.types[parameters.size()].rfind("dtype", 0) == 0)
      otherwise = make(static_cast<c10::ScalarType>(PyLong_AsLong(raw(otherwise))));
    parameters.push_back({text_of(attribute(raw(each), "name")), otherwise});
  }
  if (kernel.parameters.empty()) kernel.parameters = std::move(parameters);
}

Object* find_operator(const char* name, const char* overload) {
  const Gil gil;
  const std::string whole = name;
  const size_t colons = whole.find("::");
  apply(TORCH("_C._get_schema"), raw(make(whole)), raw(to_python(overload)));  // raises as ATen does, if there is none
  const Ref space = attribute(TORCH("ops"), whole.substr(0, colons).c_str());
  return attribute(raw(attribute(raw(space), name + colons + 2)), *overload ? overload : "default").release();
}

Ref call_operator(Object* op, const std::vector<Ref>& arguments) {
  const std::vector<Ref> parameters = parameters_of(attribute(raw(op), "_schema"));
  std::vector<Ref> positional, keywords;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_named = i < parameters.size() && raw(attribute(raw(parameters[i]), "kwarg_only")) == Py_True;
    if (is_named) keywords.push_back(attribute(raw(parameters[i]), "name"));
    (is_named ? keywords : positional).push_back(arguments[i]);
  }
  return make(run(PyObject_Call, raw(op), raw(opforge::make_tuple(positional)), raw(make_dict(keywords))));
}

Within::Within(const char* path) {
  const Gil gil;
  Operator kind{path};
  const Ref found(opaque(find(kind)));
  Ref manager = apply(raw(found));
  send(manager, "__enter__");
  manager_ = manager.release();
}

Within::~Within() {
  const Gil gil;
  send(Ref(manager_), "__exit__", make_none(), make_none(), make_none());
}

}  // namespace opforge

namespace torch {

CppFunction dispatch(DispatchKey key, CppFunction function) { return function.key = key, function; }

CppFunction dispatch(DeviceType device, CppFunction function) {
  TORCH_CHECK(device == kCPU || device == kCUDA || device == kMeta,
              "opforge's bridge knows the devices cpu, cuda and meta.");
  return dispatch(device == kCPU    ? DispatchKey::CPU
                  : device == kCUDA ? DispatchKey::CUDA
                                    : DispatchKey::Meta,
                  function);
}

Library& Library::def(const opforge::Schema& schema) { return opforge::define_operator(space_, schema), *this; }

// Nothing is known of what a function with no schema does, so TorchScript must not drop or move its calls.
Library& Library::def(const opforge::Schema& schema, CppFunction function) {
  const opforge::Schema inferred{schema.text + function.signature, AliasAnalysisKind::CONSERVATIVE};
  return def(opforge::is_only_a_name(schema) ? inferred : schema).impl(opforge::name_in(schema.text).c_str(), function);
}

Library& Library::impl(const char* name, CppFunction function) {
  opforge::add_kernel(space_, name, function.key.value_or(key_), std::move(function.overload));
  return *this;
}

}  // namespace torch

namespace c10 {

using Options = RegisterOperators::Options;

Options RegisterOperators::options() { return {}; }

Options&& Options::kernel(DispatchKey key, torch::CppFunction function) && {
  kernels_.push_back(torch::dispatch(key, std::move(function)));
  return std::move(*this);
}

Options&& Options::catchAllKernel(torch::CppFunction function) && {
  return std::move(*this).kernel(DispatchKey::CatchAll, std::move(function));
}

RegisterOperators&& RegisterOperators::op(const std::string& schema, Options&& options) {
  return op(std::move(options).schema(schema));
}

RegisterOperators&& RegisterOperators::op(Options&& options) {
  opforge::Schema schema = options.schema_;
  const std::string name = opforge::name_in(schema.text);
  if (opforge::is_only_a_name(schema)) schema.text += options.kernels_.at(0).signature;
  const std::string space = name.substr(0, name.find("::"));
  opforge::define_operator(space, schema);
  for (const auto& kernel : options.kernels_) opforge::add_kernel(space, name, *kernel.key, kernel.overload);
  return std::move(*this);
}

}  // namespace c10
