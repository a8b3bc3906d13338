def brief(record):
    keys = ("verdict", "removed", "unjudged", "clean_removed", "clean_unjudged")
    sizes = list(record["sensitivity"].values())
    return " ".join(f"{key}={record[key]}" for key in keys) + f" {sizes} {record['seconds']:.0f} s"
