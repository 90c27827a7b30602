"""Mends a small legacy repository, and runs each of its files on a current torch. One interpreter runs them all."""

import json
import subprocess

import pytest
from doctor_samples import VOCABULARY, mend, write

from opforge.mend.python.dead_names import DEAD_NAMES

RUNNER = """
import json, runpy, sys, traceback
errors = {}
for name in sys.argv[1:]:
    try:
        runpy.run_path(name + ".py")
    except Exception:
        errors[name] = traceback.format_exc()
print(json.dumps(errors))
"""
OPERATORS = """
    import torch
    from torch.autograd import Function
    from torch.autograd.function import InplaceFunction

    class Power(Function):
        def __init__(self, exponent):
            super(Power, self).__init__()
            self.exponent, self.calls = exponent, 0

        def forward(self, x):
            self.calls += 1
            self.x = x
            self.result = x ** self.exponent
            return self.result

        def backward(self, gradient):
            assert gradient.is_contiguous() and not torch.is_grad_enabled()
            return gradient * self.exponent * self.result / self.x

    class Product(Function):
        def forward(self, x, factor, y):
            self.factor, self.needed = factor, self.needs_input_grad
            self.save_for_backward(x, y)
            signs = x.sign()
            self.mark_non_differentiable(signs)
            return x * y * factor, signs

        def backward(self, gradient, _):
            x, y = self.saved_tensors
            return gradient * y * self.factor, gradient * x * self.factor if self.needs_input_grad[2] else None

    class Base(InplaceFunction):
        def __init__(self):
            super(Base, self).__init__(True)

    class Triple(Base):
        def forward(self, x):
            assert self.inplace
            self.mark_dirty(x)
            return x.mul_(3)

        def backward(self, gradient):
            return gradient * 3
    """
USES_OPERATORS = """
    import copy, gc, pickle, weakref
    import pytest, torch
    from operators import Power, Product, Triple
    a, b = torch.tensor([2.0, 3.0], requires_grad=True), torch.tensor([5.0, 7.0], requires_grad=True)
    """
SAMPLES = {
    "an_instance_called_twice": USES_OPERATORS
    + """
    square = Power(2)
    (square(a) + square(b)).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), square.calls) == ([4, 6], [10, 14], 2)
    """,
    "what_the_caller_sets_after_forward": USES_OPERATORS
    + """
    class Reverse(torch.autograd.Function):
        def __init__(self):
            self.strength = 1
        def forward(self, x):
            self.x = x
            return x.clone()
        def backward(self, gradient):
            self.seen, self.x, x = True, None, self.x
            return -self.strength * gradient * x
    reverse = Reverse()
    loss = (reverse(a) + reverse(b)).sum()
    reverse.strength = 0.5
    loss.backward()
    assert (a.grad.tolist(), b.grad.tolist(), reverse.seen) == ([-1, -1.5], [-2.5, -3.5], True)
    """,
    "what_the_caller_sets_for_the_next_call": USES_OPERATORS
    + """
    power = Power(2)
    squares = power(a)
    power.exponent = 3
    (squares + power(b)).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([4, 6], [75, 147])
    """,
    "own_methods": """
    import types
    import numpy as np
    from vocabulary import Vocabulary
    class Lenient(dict):
        __getattr__ = dict.get
    def describe(words, array):
        return words.has_key("cat"), next(words.iteritems()), list(words.iterkeys()), array.tostring()
    own = Vocabulary(["a", "cat"])
    assert describe(own, own) == (True, (0, "a"), [0, 1], "a cat")
    assert describe(Lenient(cat=1), np.uint8([65])) == (True, ("cat", 1), ["cat"], b"A")
    rows = types.SimpleNamespace(view=lambda n: [(1,), (2,)])
    assert rows.view(1).index((2,)) == 1
    """,
    "own_data": """
    import collections, torch
    Sample = collections.namedtuple("Sample", "data")
    def grow(holders):
        holders.pop().data.unsqueeze_(0)
        holders[0].data.unsqueeze_(0).t_()
    for make in (Sample, torch.nn.Parameter):
        first, last = make(torch.ones(2)), make(torch.ones(2))
        grow([first, last])
        assert (first.data.shape, last.data.shape) == ((2, 1), (1, 2))
    """,
    "saved_tensors_and_other_arguments": USES_OPERATORS
    + """
    product = Product()
    result, signs = product(a, 10, b.detach())
    assert product.needed == (True, False, False) and not signs.requires_grad
    (result + product(b, 1, b)[0]).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([50, 70], [10, 14])
    changed = a.clone()
    result, _ = Product.apply(changed, 1, b)
    changed += 1
    pytest.raises(RuntimeError, result.sum().backward).match("inplace")
    """,
    "in_place_on_a_view": USES_OPERATORS
    + """
    whole = a.clone()
    Triple()(whole[1:])
    whole.sum().backward()
    assert (whole.tolist(), a.grad.tolist()) == ([2, 9], [1, 3])
    """,
    "a_subclass_in_another_file": USES_OPERATORS
    + """
    class Cube(Power):
        def __init__(self):
            Power.__init__(self, 3)
    assert torch.autograd.gradcheck(Cube(), a.double())
    assert pickle.loads(pickle.dumps(copy.deepcopy(Power(2))))(a).tolist() == [4, 9]
    """,
    "a_kept_result_is_freed": USES_OPERATORS
    + """
    gc.disable()
    result = weakref.ref(Power(2)(a))
    square = Power(2)
    square(square(a))
    square = weakref.ref(square)
    gc.enable()
    assert (result(), square()) == (None, None)
    """,
    "apex_at_o0": """
    import pytest, torch
    try:
        from apex import amp
    except ImportError:
        raise ImportError("Install apex")

    def prepare(level):
        model = torch.nn.Linear(1, 1).double()
        return amp.initialize(model, torch.optim.SGD(model.parameters(), 1), opt_level=level)

    model, optimizer = prepare("O0")
    with amp.scale_loss(amp.float_function(model)(torch.tensor([3.0])), optimizer) as loss:
        loss.backward()
    assert model.weight.grad.item() == 3
    pytest.raises(RuntimeError, prepare, "O3").match("O3")
    """,
    "successors": """
    import inspect
    import numpy as np
    names, _, rest, _ = found = inspect.getargspec(lambda a, *, added_since=0, **b: 0)
    assert (names, rest, found.keywords, np.trapz([1, 3], dx=2)) == (["a"], "b", "b", 4)
    assert np.float32 in np.sctypes["float"] and np.sctypes["uint"][0] is np.uint8
    """,
    "tensors": """
    import torch
    from torch.autograd import Variable
    holder = Variable(torch.zeros(1), requires_grad=True)
    holder.data.resize_(2, 2).copy_(torch.eye(2))
    loss, losses = holder.sum(), holder.sum(0)
    assert (loss.data[0], loss.data.cpu().numpy()[0], losses.data[0]) == (2, 2, 1)
    assert holder.view(-1).index((torch.tensor([3, 1]),)).tolist() == [1, 0]
    """,
    "versions": """
    from types import SimpleNamespace
    def is_old(version):
        return float(SimpleNamespace(__version__=version).__version__[:3]) < 0.7
    assert [is_old(each) for each in ("0.6.1", "0.7.0", "0.10.0", "0.29.1+cpu", "1.0")] == [True] + [False] * 4
    assert [is_old(each) for each in ("0.6rc1", "100")] == [True, False]
    """,
    "torch_names": """
    import torch
    import torch._six
    from torch._six import container_abcs, string_classes, inf
    from torchvision.models.resnet import model_urls, conv3x3
    from torchvision.ops.misc import _NewEmptyTensorOp
    import torchvision.transforms.functional_tensor as on_tensors
    try:
        from torch.hub import _download_url_to_file
    except ImportError:
        from torch.utils.model_zoo import _download_url_to_file
    if not torch._six.PY3:
        import imp
    assert isinstance(b"", string_classes) and isinstance([], container_abcs.Sequence) and inf > 1e308
    assert "/resnet50-" in model_urls["resnet50"] and "vgg16" not in model_urls
    empty = torch.zeros(0, 3, requires_grad=True)
    _NewEmptyTensorOp.apply(empty, (0, 5)).sum().backward()
    assert empty.grad.shape == (0, 3) and on_tensors.hflip and _download_url_to_file
    """,
    "load_source": """
    import imp, pathlib, sys
    pathlib.Path("settings.cfg").write_text("size = 3")
    assert imp.load_source("settings", "settings.cfg").size == sys.modules["settings"].size == 3
    """,
    "images": """
    import numpy as np
    import scipy.misc
    from PIL import Image
    from scipy.misc import imread, imresize
    scipy.misc.imsave("grey.png", np.array([[1.0, 2.0], [3.0, 5.0]]))
    assert imread("grey.png").tolist() == [[0, 64], [128, 255]]
    Image.new("RGB", (3, 2), (255, 0, 0)).convert("P").save("palette.png")
    assert imread("palette.png")[1, 2].tolist() == [255, 0, 0] and imread("palette.png", True).dtype == np.float32
    assert imresize(np.uint8([[1, 9]]), (1, 4), "nearest").tolist() == [[1, 1, 9, 9]]
    assert imresize(np.ones((4, 6, 3)), 50).shape == imresize(np.ones((3, 4, 6)), 0.5).shape == (2, 3, 3)
    """,
    "python_2": """
    import cPickle, io, sys
    out = io.StringIO()
    try:
        raise ValueError, "no %d" % 1
    except ValueError, error:
        print >>out, error,
        print "caught"
    for key, value in cPickle.loads(cPickle.dumps({1: 2})).iteritems():
        print >> out, key, len(xrange(value))
    assert out.getvalue() == "no 1 1 2\\n"
    """,
    "every_synonym": "".join(
        f"from {name.rpartition('.')[0]} import {name.rpartition('.')[2]} as name{number}\nname{number}\n"
        for number, (name, dead) in enumerate(DEAD_NAMES.items())
        if dead.synonym and not dead.synonym.startswith(("scipy.", "numba."))  # that Python has neither
    ),
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory, torch_python):
    root = write(tmp_path_factory.mktemp("legacy"), {f"{name}.py": code for name, code in SAMPLES.items()})
    write(root, {"operators.py": OPERATORS, "vocabulary.py": VOCABULARY})
    assert mend(write(root, mend(root))) == {}
    done = subprocess.run([torch_python, "-c", RUNNER, *SAMPLES], cwd=root, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", SAMPLES)
def test_mended_code_runs(errors, name):
    assert name not in errors, errors[name]
