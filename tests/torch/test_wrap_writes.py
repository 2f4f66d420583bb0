"""Writes that autograd does not record: through `.data`, through `detach()`, and under `no_grad`."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from twins import Function, compare, learn

from lowtide import UsageError
from lowtide.torch import CaptureError, wrap

pytestmark = pytest.mark.usefixtures("every_segment")

PLACES = torch.arange(4)


def rows(**options):
    return torch.randn(4, 4, **options)


def two_masks(y, _):
    y.data.masked_fill_(PLACES == 3, -math.inf)
    y.data.masked_fill_(PLACES[:, None] < PLACES, -math.inf)
    return y.softmax(1)


def over_infinity(y, _):
    y = y + torch.where(PLACES == 1, math.inf, 0)
    y.data.clamp_(-1, 1)
    return y


def slice_without_gradients(y, _):
    with torch.no_grad():
        y[:, :2].clamp_(-0.1, 0.1)
        y[1] = 3
        y.t()[::2] *= 2
    return y


def view_from_before(y, _):
    part = y[:2]
    with torch.no_grad():
        part.mul_(3)
    y.detach()[1:].neg_()
    return part * part, y


def slice_of_data(y, x):
    y.data[:, 1] = x[0]
    y[2:].data += 1
    return y * y


def recorded_write_to_detached(y, x):
    twin = y.detach()
    twin.mul_(x.tanh())
    twin[0] += x[1]
    y.data.add_(1)
    return twin + 1, y + 1


def whole_view_without_gradients(y, _):
    with torch.no_grad():
        views = y.reshape(4, 4), y.expand(4, 4), y[...]
        same = y.contiguous().float()
    return sum(views) * y, same + 1


def assignment_leaves_views_behind(y, _):
    row, old = y[0], y.detach()
    y.data = y.data.sign()
    return y * 2, row * 2, old * 2


def assignment_shares_memory(y, x):
    other = x.detach() * 2
    y.data = other
    other.add_(1)
    y.mul_(3)
    return y + 1, other + 1


def assignment_after_a_saved_result(y, _):
    y = y.tanh()
    y.data = y.data.round()
    return y * 2


def saved_by_what_has_no_gradient(y, x):
    best = (y @ x).argmax(1)
    y.data.mul_(2)
    return y[best]


def modes_that_export_misses(y, x):
    with torch.inference_mode():
        y.mul_(2)
    nn.init.constant_(y[0], 2)
    with torch.autocast("cpu", enabled=False), torch.no_grad():
        y.mul_(2)
        with torch.enable_grad():
            y.mul_(3)
        y.add_(x)
    return y * y / 256  # the loss is a sine, which would magnify the rounding of a large value


WRITES = [
    modes_that_export_misses,
    two_masks,
    over_infinity,
    slice_without_gradients,
    view_from_before,
    slice_of_data,
    recorded_write_to_detached,
    whole_view_without_gradients,
    assignment_leaves_views_behind,
    assignment_shares_memory,
    assignment_after_a_saved_result,
    saved_by_what_has_no_gradient,
]


def after_a_layer(write):
    torch.manual_seed(0)
    return Function(lambda m, x: write(m.layer(x), x), layer=nn.Linear(4, 4))


@pytest.mark.parametrize("write", WRITES)
def test_writes_to_activations(write):
    def step(net):
        x = rows(requires_grad=True)
        return learn(net, x), x.grad

    compare(after_a_layer(write), step)


MAY_SHARE_MEMORY = {
    "dropout in eval mode": nn.Dropout().eval(),
    "dropout of nothing": lambda y: torch.dropout(y, 0, train=True),
    "diagonal by einsum": lambda y: torch.einsum("ii->i", y),
    "second of a meshgrid": lambda y: torch.meshgrid(y[0, :1], y[1], indexing="ij")[1],
    "shuffle of one group": lambda y: F.channel_shuffle(y[None], 1),
}


@pytest.mark.parametrize("name", MAY_SHARE_MEMORY)
def test_a_result_shares_memory_with_its_operand_where_it_does_in_pytorch(name):
    def write(y, _):
        other = MAY_SHARE_MEMORY[name](y)
        other[0].add_(1)
        y.mul_(2)
        return y * y, other * other

    compare(after_a_layer(write), lambda net: learn(net, rows()))


def saved_result(y, _):
    y = y.sigmoid()
    y.data[0].mul_(2)
    return y


def test_a_write_through_data_to_a_saved_tensor_is_refused():
    model = after_a_layer(saved_result)
    with pytest.raises(CaptureError, match=r"has saved for the backward pass.*clone"):
        wrap(model)(rows())
    compare(model, torch.no_grad()(lambda net: net(rows())))


@pytest.mark.parametrize("write", [lambda y, _: y.t_(), lambda y, _: torch._foreach_neg_([y]) and y])
def test_other_unrecorded_changes_are_left_to_pytorch(write):
    compare(after_a_layer(torch.no_grad()(write)), lambda net: learn(net, rows()))


def with_buffers(body, **buffers):
    model = Function(body, layer=nn.Linear(4, 4))
    for name, tensor in buffers.items():
        model.register_buffer(name, tensor)
    return model


def three_steps(net):
    return [learn(net, rows()) for _ in range(3)]


def test_a_saved_buffer_only_matters_to_the_gradients_that_pass_it():
    def normalise(m, x):
        y = m.layer(x / m.scale)
        m.scale.data.lerp_(x.std(0), 0.1)
        return y

    net = compare(with_buffers(normalise, scale=torch.ones(4)), three_steps)
    with pytest.raises(CaptureError, match="div has saved"):
        net(rows(requires_grad=True))


def masked_weight(m, x):
    m.layer.weight.data *= m.a.tril()
    return m.layer(x)


def limited_weight(m, x):
    m.layer.weight.data = m.layer.weight.data * 0.5
    with torch.no_grad():
        m.layer.bias[:2].add_(x.mean())
    return m.layer(x).square()


def old_values_of_a_buffer(m, x):
    before = m.a.data
    m.a.data = x * 2
    return m.layer(before + m.a)


def swapped_buffers(m, x):
    before = m.a
    m.a, m.b = m.b + x, m.a
    return m.layer(before), before.t() * 2


def growing_buffer(m, x):
    m.a = torch.cat([m.a, x[:1]])
    return m.layer(m.a)


def running_average(m, x):
    y = m.layer(x)
    m.a.mul_(0.9).add_(y.detach(), alpha=0.1)
    return y - m.a


@pytest.mark.parametrize(
    "body",
    [masked_weight, limited_weight, old_values_of_a_buffer, swapped_buffers, growing_buffer, running_average],
)
def test_writes_to_parameters_and_buffers(body):
    compare(with_buffers(body, a=torch.ones(4, 4), b=rows()), three_steps)


def assigned_state(m, x):
    m.a = m.layer(m.a + x).tanh()
    return m.a * 2


def overwritten_state(m, x):
    return m.a.copy_(m.layer(m.a + x)) * 2


def delayed_state(m, x):
    y, m.b, m.a = m.b + m.layer.bias, m.a, m.layer(x)
    return y


@pytest.mark.parametrize("body", [assigned_state, overwritten_state, delayed_state])
def test_gradients_go_back_through_a_recurrent_buffer(body):
    def sequence(net):
        sum(net(rows()).sin().sum() for _ in range(4)).backward()
        net.a, net.b = net.a.detach(), net.b.detach()

    compare(with_buffers(body, a=torch.zeros(4, 4), b=torch.zeros(4, 4)), sequence)


def summed_in_place(m, x):
    m.a += (y := m.layer(x)).square()
    return y


def summed_by_assignment(m, x):
    m.a = m.a + (y := m.layer(x)).square()
    return y


@pytest.mark.parametrize("body", [summed_in_place, summed_by_assignment])
def test_a_loss_may_use_a_buffer_whose_history_ends_with_the_backward_pass(body):
    net = compare(
        with_buffers(body, a=torch.zeros(4, 4)), lambda net: (net(rows()) + net(rows()) + net.a).sum().backward()
    )
    assert net.a.grad_fn is None


def test_a_changed_buffer_that_shares_memory_is_refused():
    table = rows()
    model = with_buffers(lambda m, x: m.a.add_(x[0]) + m.b, a=table[0], b=table[1])
    compare(model, lambda net: net(rows()))
    model.b = table[:, 0]
    with pytest.raises(UsageError, match="'a', which shares its memory with 'b'"):
        wrap(model)(rows())


def test_a_buffer_may_be_resized():
    model = with_buffers(lambda m, x: torch.cat([x, x], out=m.a) + 1, a=torch.zeros(0))
    compare(model, lambda net: net(rows()))
    compare(Function(lambda _, x: torch.cat([x, x], out=x.new_empty(0)) + 1), lambda net: net(rows()))


def test_the_module_sees_the_grad_mode():
    model = Function(lambda m, x: F.relu(m.layer(x)) + torch.is_grad_enabled(), layer=nn.Linear(4, 4))
    compare(model, lambda net: [net(rows()), torch.no_grad()(net)(rows()), torch.inference_mode()(net)(rows())])
