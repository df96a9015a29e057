graph [
  directed 0
  centerFITCA "FITC-A"
  centerPEA "PE-A"
  node [ id 1 label "1" count 37 centerFITCA 0.263767 centerPEA 0.929692 population "FITC-A-" graphics [ x -12.7 y 35.5 ] ]
  node [ id 2 label "2" count 38 centerFITCA 0.170806 centerPEA 2.866091 population "FITC-A-" graphics [ x 129.1 y 87.4 ] ]
  node [ id 3 label "3" count 10 centerFITCA 0.634785 centerPEA 5.186191 population "FITC-A-" graphics [ x 94.0 y -43.1 ] ]
  node [ id 4 label "4" count 46 centerFITCA 2.516647 centerPEA 1.057752 population "FITC-A+" graphics [ x -73.4 y -109.5 ] ]
  node [ id 5 label "5" count 30 centerFITCA 3.361037 centerPEA 3.229414 population "FITC-A+" graphics [ x -137.0 y 29.7 ] ]
  edge [ source 1 target 2 weight 2.029360 support 0.109275 ]
  edge [ source 2 target 3 weight 2.784078 support 0.397490 ]
  edge [ source 1 target 4 weight 2.380941 support 0.067952 ]
  edge [ source 4 target 5 weight 3.016051 support 0.079383 ]
]
