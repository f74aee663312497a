"""How observations add up. Tests that take `model` use the shipped model's fitted parameters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.analysis.decision import RULE_FEATURES
from streamer.analysis.estimate import Calibration, make_estimate
from streamer.analysis.labels import OUTPUTS, SOUND_CLASSES
from streamer.analysis.levels import Levels
from streamer.analysis.scores import decode_scores
from streamer.rules import SENSITIVITIES, Bout, Detector, Finding
from streamer.rules.observations import Observer
from tests.support.estimates import CHAT, HOP_SECONDS, MOAN, SAD, SCREAM, create_estimate
from tests.support.segments import (
    BANG,
    COUGH,
    FRIGHT,
    GROAN,
    LAUGH,
    MEOW,
    OPTIONAL_CAUSES,
    SENTENCE,
    SNORE,
    WORD,
    create_pause,
    get_causes,
    get_findings,
    repeat_segment,
)


@pytest.mark.parametrize("sensitivity", SENSITIVITIES)
def test_each_kind_of_distress_has_its_cause(model, sensitivity):
    def get_shipped_causes(*segments):
        options = dict(decision=model.decision, sensitivity=sensitivity)
        return get_causes(create_pause(5), *segments, **options)

    assert get_shipped_causes((16, SAD)) == ["speech"]
    assert get_shipped_causes(*repeat_segment(GROAN, 8, 8)) == ["crying"]
    assert get_shipped_causes((1.3, SCREAM)) == ["scream"]
    assert get_shipped_causes(*repeat_segment(WORD, 8, 8)) == ["calling"]
    for fields in CHAT, LAUGH, COUGH, SNORE, MEOW, BANG:
        assert get_shipped_causes(*repeat_segment((3, fields), 50, 2)) == []


def test_a_higher_sensitivity_never_needs_more_evidence(model):
    for rule in model.decision.values():
        assert rule.thresholds["low"] >= rule.thresholds["normal"] >= rule.thresholds["high"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(SOUND_CLASSES), st.floats(0, 8), st.booleans(), st.integers(1, 6)
        ),
        max_size=40,
    )
)
def test_estimates_bouts_and_alerts_agree(model, runs):
    detector, estimates, results = Detector(model.decision, "high"), [], []
    for name, class_logit, is_voice, hop_count in runs:
        logits = {output: [0.0] * len(classes) for output, classes in OUTPUTS.items()}
        logits["sound_class"][SOUND_CLASSES.index(name)] = class_logit
        logits["first_step"][is_voice] = logits["second_step"][is_voice] = 5
        level_db = -60 if name == "other" else -30
        for _ in range(hop_count):
            offset, levels = (
                HOP_SECONDS * (len(estimates) + 1),
                Levels(level_db, False, level_db, 0, 0),
            )
            estimates.append(
                make_estimate(
                    decode_scores(logits), Calibration(1, 0, 0.9, 0.9), offset, levels, None
                )
            )
            results += detector.process_estimate(estimates[-1])
    results += detector.flush()
    causes = {result.cause for result in results if isinstance(result, Finding)}
    bouts = [result for result in results if isinstance(result, Bout)]
    for cause, what in ("scream", "scream"), ("crying", "cry"), ("calling", "call"):
        assert cause not in causes or what in [bout.what for bout in bouts]
    for bout in bouts:
        if bout.what in ("scream", "cry"):
            assert any(
                e.is_outcry and 0 < e.offset - bout.offset < bout.seconds + 1 for e in estimates
            )


def test_sounds_are_cut_by_activity_and_not_by_level():
    """Automatic gain control makes the room as loud as the calls."""
    call, pause = (0.6, CHAT | dict(level_db=-20)), (6, dict(level_db=-20))
    assert get_causes(pause, *[call, pause] * 5) == ["calling"]


def test_an_episode_of_speech_hides_no_crying_but_one_sob_is_part_of_it():
    assert get_causes((16, SAD), (16, MOAN)) == ["speech", "crying"]
    assert get_causes((16, SAD), (0.6, MOAN), (16, SAD)) == ["speech"]


def test_one_sad_sentence_in_a_conversation_is_no_alert_but_more_are():
    assert get_causes(*[(20, CHAT), (3, SAD)] * 20) == []
    assert get_causes((300, CHAT), (7, SAD)) == ["speech"]


@given(st.integers(-70, -25))
def test_a_scream_counts_at_any_gain_if_it_exceeds_the_noise_floor(room_db):
    room = 30, dict(level_db=room_db)
    assert get_causes(room, (1, SCREAM | dict(level_db=room_db + 20))) == ["scream"]
    assert get_causes(room, (1, SCREAM | dict(level_db=room_db + 2))) == []


def test_rumble_does_not_hide_a_scream():
    rumble = 30, dict(level_db=-20, band_db=-60)
    assert get_causes(rumble, (1, SCREAM | dict(level_db=-19, band_db=-25))) == ["scream"]


def test_a_recording_may_begin_with_its_scream():
    assert get_causes((1, SCREAM)) == ["scream"]


def test_screams_are_counted_and_are_not_crying_too():
    segments = create_pause(5), *repeat_segment((1.6, SCREAM), 3, 5)
    assert get_causes(*segments) == ["scream"]
    assert get_findings(*segments)[-1].count == 3


@given(st.integers(4, 12))
def test_the_fourth_calm_call_alerts_with_its_count_and_level(gap):
    assert get_causes(create_pause(5), *repeat_segment(WORD, 3, gap)) == []
    [finding] = get_findings(create_pause(5), *repeat_segment(WORD, 4, gap))
    assert (finding.cause, finding.count, finding.above_db) == ("calling", 4, 28)
    assert finding.seconds == pytest.approx(3 * gap + 2.6, abs=1)


def test_hurried_words_are_calls_but_short_sentences_are_talk(model):
    def get_hurried_causes(segment):
        return get_causes(create_pause(5), *repeat_segment(segment, 8, 1), decision=model.decision)

    assert get_hurried_causes((0.6, FRIGHT)) != []
    assert get_hurried_causes((1.3, CHAT)) == []


def test_the_same_words_never_raise_two_alerts():
    for seconds in 0.6, 1:
        assert len(get_causes(create_pause(5), *repeat_segment((seconds, SAD), 40, 0.7))) == 1
    calls = repeat_segment(WORD, 6, 6)
    assert get_causes(create_pause(5), *calls, (16, SAD)) == ["calling", "speech"]
    assert get_causes((16, SAD), create_pause(70), *calls) == ["speech", "calling"]


def test_the_room_coming_back_after_digital_silence_is_no_noise():
    assert get_findings((30, dict(level_db=-120)), (60, dict(level_db=-45))) == []


def test_single_words_in_a_telephone_call_are_no_calls(model):
    turns = [SENTENCE, create_pause(5), *repeat_segment(WORD, 2, 5)]
    assert get_causes(create_pause(5), *turns * 20, decision=model.decision) == []


def test_a_snoozed_cause_hides_no_other():
    scene = *repeat_segment(WORD, 8, 8), *repeat_segment((1.6, SAD), 30, 4)
    assert get_causes(*scene) == ["calling"]
    assert get_causes(*scene, snoozed={"calling"}) == ["calling", "speech"]


def test_a_repeated_phrase_is_calling_and_not_conversation(model):
    segments = repeat_segment((2, CHAT), 6, 8)
    assert get_causes(*segments, decision=model.decision) == ["calling"]


def test_calling_alerts_soon_after_a_conversation(model):
    segments = (120, CHAT), create_pause(60), *repeat_segment(WORD, 7, 8)
    assert get_causes(*segments, decision=model.decision) == ["calling"]


def test_one_loud_frightened_call_is_enough_after_a_long_quiet():
    call, quiet, end = (0.6, FRIGHT), create_pause(120), create_pause(2)
    assert get_causes(quiet, call, end) == ["calling"]
    assert get_causes(quiet, WORD, end) == []
    assert get_causes(quiet, (0.6, FRIGHT | dict(level_db=-50)), end) == []
    assert get_causes(quiet, WORD, create_pause(20), call, end) == []


@given(st.integers(8, 15))
def test_spaced_moans_add_up(gap):
    assert get_causes(create_pause(5), GROAN, create_pause(gap)) == []
    assert get_causes(create_pause(5), *repeat_segment(GROAN, 3, gap)) == ["crying"]


def test_a_snore_that_now_and_then_sounds_like_a_moan_never_adds_up():
    snoring = [*repeat_segment((1, SNORE), 9, 3), GROAN, create_pause(3)]
    assert get_causes(create_pause(5), *snoring * 30) == []


def test_a_coughing_fit_is_many_coughs_close_together():
    def get_optional_causes(count, gap):
        return get_causes(
            create_pause(5), *repeat_segment((0.6, COUGH), count, gap), among=OPTIONAL_CAUSES
        )

    assert get_optional_causes(9, 1.5) == ["coughing"]
    assert get_optional_causes(3, 1.5) == get_optional_causes(30, 20) == []


def test_a_noise_must_be_loud_and_sudden():
    def count_noises(*segments):
        return sum(finding.cause == "noise" for finding in get_findings(create_pause(5), *segments))

    assert count_noises((0.3, BANG), create_pause(2)) == 1
    assert count_noises((0.3, BANG | dict(level_db=-45)), create_pause(2)) == 0
    assert count_noises(*repeat_segment((0.3, BANG), 100, 3)) == 1


def test_any_voice_counts_only_after_quiet():
    assert get_causes(create_pause(90), SENTENCE, create_pause(2), among=OPTIONAL_CAUSES) == [
        "voice"
    ]
    assert get_causes(*repeat_segment(SENTENCE, 20, 20), among=OPTIONAL_CAUSES) == []


def test_observations_have_the_features_that_models_may_weigh():
    observer, features = Observer(), {}
    for number, fields in enumerate([{}] * 200 + [FRIGHT] * 2 + [{}] * 5 + [SCREAM] * 4):
        estimate = create_estimate(number * HOP_SECONDS, **fields)
        features |= {o.rule: set(o.features) for o in observer.process_estimate(estimate, -60)[0]}
    assert features == RULE_FEATURES
