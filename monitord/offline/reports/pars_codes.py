"""The columns and codes of NOAA's Passive Acoustic Reporting System, template 1.0.

They are those that NOAA's loader checks: github.com/NEFSC/READ-PSB-PACM, in r/R/pars-validate.R and
r/data-raw/pars/.
"""

from collections.abc import Collection

COLUMNS = {
    "metadata": (
        "deployment_organization_code", "deployment_code", "project_name", "site_code",
        "monitoring_start_datetime", "monitoring_end_datetime", "deployment_latitude", "deployment_longitude",
        "deployment_platform_type_code", "deployment_platform_id", "deployment_water_depth_m",
        "deployment_url", "dynamic_management_platform", "recording_device_depth_m", "recording_device_code",
        "recording_device_type_code", "recording_duration_secs", "recording_interval_secs",
        "recording_sample_rate_khz", "recording_bit_depth", "recording_n_channels", "recording_timezone",
        "points_of_contact", "project_funding",
    ),
    "detectiondata": (
        "deployment_code", "analysis_organization_code", "analysis_sound_source_codes",
        "analysis_start_datetime", "analysis_end_datetime", "analysis_sample_rate_khz",
        "analysis_min_frequency_khz", "analysis_max_frequency_khz", "analysis_processing_code",
        "analysis_protocol_reference", "analysis_citations", "analysis_detector_code",
        "analysis_detector_version", "detection_start_datetime", "detection_end_datetime",
        "detection_effort_secs", "detection_sound_source_code", "detection_call_type_code",
        "detection_n_validated", "detection_result_code", "localization_method_code", "localization_latitude",
        "localization_longitude", "localization_distance_m",
    ),
    "gpsdata": ("deployment_code", "datetime", "latitude", "longitude"),
}  # fmt: skip
OPTIONAL = (
    "deployment_platform_id", "deployment_url", "dynamic_management_platform", "analysis_citations",
    "detection_sound_source_code", "detection_call_type_code", "detection_n_validated", "localization_",
)  # fmt: skip
"""Columns that begin like this may be blank."""
MOBILE_PLATFORMS = ("DRIFTING_BUOY", "ELECTRIC_GLIDER", "TOWED_ARRAY", "WAVE_GLIDER")

_SOUND_SOURCES = {
    "right whale": "RIWH",
    "fin whale": "FIWH",
    "blue whale": "BLWH",
    "sei whale": "SEWH",
    "humpback whale": "HUWH",
    "minke whale": "MIWH",
    "sperm whale": "SPWH",
    "beaked whale": "UNBW",
    "pilot whale": "PIWH",
    "killer whale": "KIWH",
    "dolphin": "UNDO",
    "harbour porpoise": "HAPO",
    "unidentified whale": "UNWH",
}
_CALLS_OF_DETECTORS = {
    "right-upcall": {"RIWH": "RW_UPCALL"},
    "fin-20hz": {"FIWH": "FIWH_20HZ"},
    "blue-b": {"BLWH": "BLWH_B"},
    "blue-z": {"BLWH": "BLWH_SONG"},
    "sei-downsweep": {"SEWH": "SEWH_DS80HZ"},
    "whistle": {"UNDO": "OD_WHIS"},
}
_ANY_CALLS = {
    "RIWH": "RW_MIX",
    **{code: f"{code}_MIX" for code in ("FIWH", "BLWH", "HUWH", "SPWH", "UNWH")},
    **dict.fromkeys(("UNBW", "PIWH", "KIWH", "UNDO", "HAPO"), "OD_MIX"),
}


def sound_source(species: str) -> str:
    return _SOUND_SOURCES.get(species.casefold(), "OTHE")


def call_type(code: str, detectors: Collection[str]) -> str:
    """The call that those detectors listen for, or else the code that claims least about it."""
    known = {_CALLS_OF_DETECTORS.get(name, {}).get(code) for name in detectors}
    return (known.pop() if len(known) == 1 else None) or _ANY_CALLS.get(code, "OTHER")
