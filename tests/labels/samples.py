"""A file of every format. Each has a bull at (20, 30) and a pup at (60, 10) in a.jpg, 100 × 80."""

import io
import json

import numpy as np
import PIL.Image
import rasterio
from pyproj import Transformer

UTM, GRID = "EPSG:32724", rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4e6)
ANIMALS = [(20, 30, "bull"), (60, 10, "pup")]


def dotdotgoose(animals=ANIMALS):
    dots = {kind: [{"x": x, "y": y}] for x, y, kind in animals}
    return json.dumps({"classes": list(dots), "points": {"a.jpg": dots, "b.jpg": {}}})


def imagej(animals=ANIMALS):
    types = "".join(
        f"<Marker_Type><Type>1</Type><Name>{kind}</Name>"
        f"<Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY></Marker></Marker_Type>"
        for x, y, kind in animals
    )
    return (
        "<CellCounter_Marker_File><Image_Properties><Image_Filename>a.jpg</Image_Filename>"
        f"</Image_Properties><Marker_Data>{types}</Marker_Data></CellCounter_Marker_File>"
    )


def voc(animals=ANIMALS, size=(100, 80)):
    objects = "".join(
        f"<object><name>{kind}</name><bndbox><xmin>{x - 2}</xmin><ymin>{y - 2}</ymin>"
        f"<xmax>{x + 2}</xmax><ymax>{y + 2}</ymax></bndbox></object>"
        for x, y, kind in animals
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>a.jpg</filename>{stated}{objects}</annotation>"


def coco(**changes):
    bull = {"image_id": 7, "category_id": 1, "bbox": [10, 25, 20, 10], **changes}
    pup = {"image_id": 7, "category_id": 2, "segmentation": [[57, 8, 63, 8, 60, 14]]}
    images = [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}]
    return json.dumps(
        {
            "images": [*images, {"id": 8, "file_name": "b.jpg"}],
            "categories": [{"id": 1, "name": "bull"}, {"id": 2, "name": "pup"}],
            "annotations": [bull, pup],
        }
    )


CVAT = """<annotations>
<meta><job><id>3</id><assignee><username>ana</username></assignee></job></meta>
<image name="a.jpg" width="100" height="80"><tag label="sunny"/>
<ellipse label="bull" cx="20" cy="30" rx="4" ry="2"/>
<points label="pup" points="60.0,10.0"/></image>
<image name="b.jpg" width="100" height="80"/></annotations>"""


def region(name, kind, **value):
    return {"id": name, "type": kind, "value": value, "original_width": 100, "original_height": 80}


TURNED_BOX = {"x": 24, "y": 25, "width": 20, "height": 10, "rotation": 90}
REGIONS = [
    region("1", "rectangle", **TURNED_BOX),
    region("1", "labels", **TURNED_BOX, labels=["bull"]),
    region("2", "keypointlabels", x=60, y=12.5, width=0.3, keypointlabels=["pup"]),
    {"type": "relation", "from_id": "1", "to_id": "2"},
]


def task(name, *annotations):
    return {"data": {"image": f"/data/upload/3/0a1b2c3d-{name}"}, "annotations": annotations}


def annotation(user, regions=REGIONS, **more):
    return {"completed_by": {"id": 1, "email": user}, "result": regions, **more}


def labelme(*shapes, image="a.jpg"):
    return json.dumps(
        {"shapes": shapes, "imagePath": image, "imageWidth": 100, "imageHeight": 80, "flags": {}}
    )


def shape(label, kind, *points, group=None):
    return {"label": label, "shape_type": kind, "points": points, "group_id": group}


def labelme_xml():
    objects = "".join(
        f"<object><name>{kind}</name><deleted>{deleted}</deleted><polygon>"
        f"<pt><x>{x}</x><y>{y}</y></pt></polygon></object>"
        for (x, y, kind), deleted in zip([*ANIMALS, (5, 5, "rock")], "001", strict=True)
    )
    size = "<imagesize><nrows>80</nrows><ncols>100</ncols></imagesize>"
    return f"<annotation><filename>a.jpg</filename>{size}{objects}</annotation>"


def png(pixels):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def dot_mask(animals=ANIMALS):
    pixels = np.zeros((80, 100, 3), np.uint8)
    for x, y, kind in animals:
        pixels[y - 1 : y + 1, x - 1 : x + 1, int(kind == "pup")] = 255
    return png(pixels)


def degrees(x, y):
    return Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform(*(GRID @ (x, y)))


def placemark(kind, *pixels, fields=""):
    text = " ".join("{!r},{!r},0".format(*degrees(*xy)) for xy in pixels)
    text = f"<coordinates>{text}</coordinates>"
    if kind == "Polygon":
        text = f"<outerBoundaryIs><LinearRing>{text}</LinearRing></outerBoundaryIs>"
    return f"<Placemark>{fields}<{kind}>{text}</{kind}></Placemark>"


def kml(**folders):
    parts = "".join(f"<Folder><name>{n}</name>{text}</Folder>" for n, text in folders.items())
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{parts}</Document></kml>'


def pin(x, y, kind):
    fields = f'<ExtendedData><Data name="class"><value>{kind}</value></Data></ExtendedData>'
    return placemark("Point", (x, y), fields=fields)


def gpx(animals=ANIMALS):
    def at(tag, x, y, inside=""):
        return '<{0} lon="{1!r}" lat="{2!r}">{3}</{0}>'.format(tag, *degrees(x, y), inside)

    points = "".join(at("wpt", x, y, f"<type>{kind}</type>") for x, y, kind in animals)
    track = f"<trk><trkseg>{at('trkpt', 1, 1)}{at('trkpt', 9, 9)}</trkseg></trk>"
    return f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{points}{track}</gpx>'


def geojson():
    features = [
        {
            "type": "Feature",
            "properties": {"class": kind},
            "geometry": {"type": "Point", "coordinates": degrees(x, y)},
        }
        for x, y, kind in ANIMALS
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def write_photo(path, *, orientation=1, size=(100, 80)):
    """Of noise that follows from its path. A .tif is on the map."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list("/".join(path.parts[-3:]).encode()))
    pixels = rng.integers(1, 255, (size[1], size[0], 3), np.uint8)
    if path.suffix == ".tif":
        profile = {"count": 3, "dtype": "uint8", "crs": UTM, "transform": GRID}
        with rasterio.open(path, "w", width=size[0], height=size[1], **profile) as scene:
            scene.write(pixels.transpose(2, 0, 1))
    else:
        exif = PIL.Image.Exif()
        exif[PIL.Image.ExifTags.Base.Orientation] = orientation
        PIL.Image.fromarray(pixels).save(path, exif=exif)
    return path


YOLO = "0 0.2 0.375 0.2 0.125\n1 0.57 0.1 0.63 0.1 0.6 0.175\n"
# These have the names of YOLO's classes.
BESIDE = {"data.yaml": "names: [bull, pup]"}
ON_MAP = {
    "points.geojson": geojson(),
    "earth.kml": kml(
        bulls=pin(*ANIMALS[0]) + placemark("LineString", (1, 1), (9, 9)),
        pups=pin(*ANIMALS[1]) + placemark("Polygon", (0, 0), (99, 0), (99, 79), (0, 79), (0, 0)),
    ),
    "garmin.gpx": gpx(),
}
FILES = {
    "labelme.json": labelme(
        shape("bull", "circle", (20, 30), (23, 34)), shape("pup", "point", (60, 10))
    ),
    "labelme.xml": labelme_xml(),
    "labels/a.txt": YOLO,
    "a_dots.png": dot_mask(),
    "herdnet.csv": "images,x,y,labels,species\na.jpg,20,30,1,bull\na.jpg,60,10,2,pup",
    "herdnet-boxes.csv": "images,x_min,y_min,x_max,y_max,labels\n"
    "a.jpg,10,25,30,35,bull\na.jpg,58,8,62,12,pup",
    "roboflow.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "a.jpg,50,40,bull,5,10,15,20\na.jpg,50,40,pup,29,4,31,6",
    "dots.pnt": dotdotgoose(),
    "CellCounter_a.xml": imagej(),
    "voc.xml": voc(),
    "coco.json": coco(),
    "cvat.xml": CVAT,
    "studio.json": json.dumps([task("a.jpg", annotation("ana")), task("b.jpg")]),
    "deepforest.csv": "image_path,xmin,ymin,xmax,ymax,label\n"
    "a.jpg,10,25,30,35,bull\na.jpg,58,8,62,12,pup",
    "deepforest-wkt.csv": "image_path,label,geometry\n"
    'a.jpg,bull,"POLYGON ((10 25, 30 25, 30 35, 10 35, 10 25))"\na.jpg,pup,POINT (60 10)',
    "deepforest-mixed.csv": "image_path,xmin,ymin,xmax,ymax,label,geometry\n"
    'a.jpg,10,25,30,35,bull,"POLYGON ((10 25, 30 25, 30 35, 10 35))"\na.jpg,,,,,pup,POINT (60 10)',
    "retinanet.csv": "photos/a.jpg,10,25,30,35,bull,extra\nphotos/a.jpg,58,8,62,12,pup,extra\n",
}
