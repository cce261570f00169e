"""One sample's learning, in order. Every interface comes through here."""

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import is_picked
from streamrbf.network.adaptation import YOUTH, adapt_layer, rehearse
from streamrbf.network.admission import (
    believe_inputs,
    believe_plain,
    has_moved,
    judge,
    read_targets,
    recalibrate,
    wake_inputs,
)
from streamrbf.network.forward import STRANGE, blend_experts, pass_forward, predict
from streamrbf.network.growth import units_pay
from streamrbf.network.issued import ON_TIME, claim, recall
from streamrbf.network.lms import update_lms, widen_covariance
from streamrbf.network.memory import remember
from streamrbf.network.regimes import (
    follow_jump,
    has_jumped,
    has_returned,
    start_trial,
    trial_length,
)
from streamrbf.network.review import review
from streamrbf.network.rls import update_rls
from streamrbf.network.runs import is_sorted, note_class
from streamrbf.network.spread import WARM_UP, calibrate, deviation, learn_level, n_terms, note_tails
from streamrbf.network.state import DOUBTED, LARGEST, LATE, LMS, RLS, SKIPPED, STUCK, Net
from streamrbf.network.tracking import judge_classes, judge_experts, track_line, track_terms
from streamrbf.signals.change import accumulate, for_doubled_errors
from streamrbf.signals.doubt import FREEDOM, LASTING, believe, note_repeats, student_weight

THOROUGH_SHARE = 1 / 12  # Of the samples after its youth, for which LMS does the slower work.
REHEARSALS = 2
MANY_OUTPUTS = 32


@inlined
def _is_thorough(net: Net) -> bool:
    return net.rules.solver == RLS or net.fitted < YOUTH or is_picked(net.seen, THOROUGH_SHARE)


@inlined
def judge_prediction(net: Net, first: int, weight: float, thorough: bool) -> None:
    """Let the blend and the intervals learn from the prediction that the user really got."""
    now = net.now
    if (net.late and first == ON_TIME) or is_sorted(net):
        return
    thorough |= first != ON_TIME
    if net.rules.classes:
        experts = now.experts if first == ON_TIME else net.issued.experts[first:]
        judge_classes(net, experts, min(weight, FREEDOM))
        return
    for output in range(net.n_outputs):
        if now.known[output]:
            own, final, expected = now.output[output], now.blended[output], deviation(net, output)
            if first != ON_TIME:
                own, final, expected = recall(net, first, output)
            if net.rules.tracking and thorough:
                experts = now.experts[output] if first == ON_TIME else now.row[1]
                judge_experts(net, output, experts, now.target[output] - own, min(weight, 1.0))
            calibrate(
                net, output, now.target[output] - final, expected, thorough and expected > 0.0
            )


@inlined
def _read_repeats(net: Net) -> bool:
    """Leave out the targets that are stuck. Return whether any other is left."""
    left = False
    watched = len(net.repeats.run) > 0 and net.rules.robust and not net.rules.classes
    for output in range(net.n_outputs):
        if net.now.known[output]:
            if watched and note_repeats(net.repeats, output, net.targets[output]):
                net.now.known[output] = 0.0
            else:
                left = True
    return left


@kernel
def _note_targets(net: Net, believed: bool) -> None:
    targets = net.model.targets
    for output in range(net.n_outputs):
        target = net.targets[output]
        if net.now.known[output]:
            if not targets.scale[output] and target != targets.high[output]:
                # The first value or change, which has no scale yet. Among many outputs it waits a
                # little, as a refit costs their square.
                net.refit_in = min(net.refit_in, float(net.n_outputs // MANY_OUTPUTS))
            if believed:
                believe(targets, output, target)
            if net.young[output] and (target == 1.0 or not net.rules.classes):
                # The refits' own schedule goes by the age of the whole, which may be far greater.
                examples = int(net.young[output])
                if examples & (examples - 1) == 0:
                    net.refit_in = min(net.refit_in, float(net.n_outputs))
                net.young[output] = examples + 1.0 if examples < 512 else 0.0


@kernel
def update(net: Net, first: int) -> None:
    """Learn from the sample that `predict` has just passed forward, short of a refit."""
    now, rules, change = net.now, net.rules, net.change
    net.seen += 1
    if not now.plain and wake_inputs(net):
        predict(net, False)
    read_targets(net)
    if not _read_repeats(net):
        now.status = STUCK
        return
    square, verdict = judge(net, True)
    judging = net.spread.count >= WARM_UP
    jumped = judging and has_jumped(net, square)
    if now.plain:
        believe_plain(net)
    else:
        moved = has_moved(net)
        if moved or jumped:
            start_trial(net, LASTING)
            if change.before.held:
                recalibrate(net)
        believe_inputs(net, verdict, moved or jumped)
        blend_experts(net)
    if rules.tracking and rules.memory and (change.before.held or change.shelf.held):
        if has_returned(net):
            net.refit_in = 0.0
            return
        pass_forward(net)
    given, trust = min(net.weight / net.mean_weight, 1e6), now.certainty
    if judging and rules.robust and not rules.classes:
        belief = student_weight(square)
        trust *= belief
        if rules.memory and not change.before.held:
            note_tails(net, now.certainty * given, belief)
        now.status = max(now.status, DOUBTED if square > FREEDOM else 0)
    weight, thorough = given * trust, _is_thorough(net)
    if is_sorted(net):
        weight, thorough = weight * note_class(net), True
    _note_targets(net, square <= FREEDOM or not judging or not rules.robust or rules.classes != 0)
    if rules.memory:
        judge_prediction(net, first, weight, thorough)
        if thorough or change.before.held or not now.plain:
            remember(net, trust)
    if jumped:
        follow_jump(net)
        return
    if rules.tracking:
        track_line(net, min(weight, 1.0))
    if rules.solver == RLS:
        update_rls(net, n_terms(net), max(weight, 1e-100))
        if rules.tracking:
            track_terms(net, weight)
    elif not is_sorted(net):
        update_lms(net, weight)
        if now.mahalanobis > STRANGE * (net.n_inputs + 1):
            widen_covariance(net, min(weight, 1.0))
    net.fitted, net.refit_in = net.fitted + 1, net.refit_in - 1.0
    watching = judging and rules.tracking != 0 and not is_sorted(net)
    if watching and accumulate(change.test, for_doubled_errors(now.unexplained)):
        start_trial(net, change.test.run)
    learn_level(net)
    if thorough:
        adapt_layer(net, min(weight, 1.0))
        rehearsing = units_pay(net) and not (change.before.held or is_sorted(net))
        if rules.solver == LMS and rules.memory and rehearsing:
            for turn in range(REHEARSALS):
                rehearse(net, turn)


@inlined
def teaches(net: Net) -> bool:
    """Whether the sample has any weight and any target."""
    any_target = False
    for output in range(net.n_outputs):
        any_target |= abs(net.targets[output]) <= LARGEST
    return any_target and net.weight > 0.0


@allocating
def learn(net: Net, just_predicted: bool) -> None:
    """Learn from the sample that `predict` has just passed forward."""
    now, change = net.now, net.change
    if teaches(net):
        update(net, claim(net, just_predicted))
        due = (
            net.seen - change.onset >= trial_length(net)
            if change.before.held
            else net.refit_in <= 0.0
        )
        if due and net.rules.memory:
            review(net)
        now.status = max(now.status, LATE if net.late else 0)
    else:
        now.status = SKIPPED
    net.counts[now.status] += 1.0
